load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "stats",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:stats_users"],
    deps = [
        "//include:runtime/stats",
        "//memory",
        "@weir_env//:json",
    ],
)
