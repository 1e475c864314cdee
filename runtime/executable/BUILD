load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "executable",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:executable_users"],
    deps = [
        "//base:at_exit",
        "//kernels/dense",
        "//kernels/dense:relay",
        "//kernels/fused:cpu",
        "//kernels/fused:cuda",
        "//planner",
        "//runtime:tuning",
    ],
)
