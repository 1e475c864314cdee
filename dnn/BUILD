load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "dnn",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        "//:weir",
        "//include:dnn",
        "//kernels/dnn",
        "//ops",
    ],
)
