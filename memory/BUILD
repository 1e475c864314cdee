load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "memory",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:memory_users"],
    deps = [
        "//async",
        "//device",
        "//include:memory",
    ],
)
