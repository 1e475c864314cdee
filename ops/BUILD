load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "ops",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:ops_users"],
    deps = [
        "//include:ops",
        "//kernels:slabs",
        "//kernels/dense",
        "//kernels/dense:indexing",
        "//kernels/dense:random",
        "//kernels/dense:scan",
        "//kernels/dense:sort",
        "//kernels/dense:states",
        "//kernels/fused:dots",
        "//kernels/fused:program",
        "//kernels/fused:user_row",
        "//kernels/norms",
        "//kernels/products",
        "//kernels/sequences",
        "//kernels/solvers",
        "//kernels/sparse:entries",
        "//kernels/sparse:sampled_product",
        "//kernels/sparse:structure",
        "//lineage",
    ],
)
