load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:runtime_users",
        "//bench:__pkg__",
    ],
    deps = [
        "//base:at_exit",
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
        "@weir_env//:dlpack",
        "@weir_env//:json",
    ],
)

weir_library(
    name = "weir",
    visibility = ["//:__pkg__"],
    deps = [":runtime"],
)
