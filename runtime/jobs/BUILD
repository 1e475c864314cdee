load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "jobs",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:jobs_users"],
    deps = [
        "//include:runtime/jobs",
        "//lineage",
        "//runtime:tuning",
        "//runtime/stats",
    ],
)
