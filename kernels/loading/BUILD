load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "loading",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:kernels_users"],
    deps = [
        "//device/cuda",
        "//kernels:anchors",
        "//kernels/dense",
        "//kernels/solvers",
    ],
)
