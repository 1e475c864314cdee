load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "submit",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:submit_users"],
    deps = [
        "//planner",
        "//runtime:tuning",
        "//runtime/actor",
        "//runtime/executable",
        "//runtime/jobs",
    ],
)
