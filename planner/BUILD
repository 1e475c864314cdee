load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "planner",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    visibility = ["//:planner_users"],
    deps = ["//ops"],
)
