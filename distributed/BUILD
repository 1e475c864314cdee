load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "distributed",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests/scaling:__pkg__",
    ],
    deps = [
        "//:weir",
        "//async",
        "//base:at_exit",
        "//device/cuda",
        "//include:distributed",
        "//ops",
        "@weir_env//:mpi",
        "@weir_env//:nccl",
    ],
)
