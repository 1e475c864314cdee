load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "actor",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:actor_users"],
    deps = [
        "//include:runtime/actor",
        "//kernels/dense",
        "//kernels/sparse:structure",
        "//runtime:tuning",
        "//runtime/executable",
        "//runtime/jobs",
        "//runtime/stats",
    ],
)
