load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "interop",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:interop_users"],
    deps = [
        "//include:runtime/interop",
        "//runtime/submit",
        "@weir_env//:dlpack",
        "@weir_env//:tbb",
    ],
)
