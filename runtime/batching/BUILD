load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "batching",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:batching_users"],
    deps = ["//runtime/submit"],
)
