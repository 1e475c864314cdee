load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:runtime_users"],
    deps = [
        "//device/cpu",
        "//device/cuda",
        "//include:runtime",
        "//kernels:library",
        "//kernels/dense",
        "//kernels/dense:relay",
        "//kernels/fused:cpu",
        "//kernels/fused:cuda",
        "//kernels/fused:user_row",
        "//kernels/sparse:entries",
        "//kernels/sparse:structure",
        "//planner",
        "@env//:json",
    ],
)

cc_library(
    name = "weir",
    visibility = ["//:__pkg__"],
    deps = [":runtime"],
)
