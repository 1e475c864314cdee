load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "tables",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//runtime:tables_users"],
    deps = [
        "//include:runtime/tables",
        "//runtime/submit",
    ],
)
