load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "checked",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//bench:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//async",
        "//device",
        "//device/cpu",
    ],
)
