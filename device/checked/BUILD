load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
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
