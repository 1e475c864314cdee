load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "distributed",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//:weir",
        "//async",
        "//device/cuda",
        "//include:distributed",
        "//ops",
        "@weir_env//:mpi",
        "@weir_env//:nccl",
    ],
)
