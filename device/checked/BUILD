load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "checked",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//device",
        "//device/cpu",
    ],
)
