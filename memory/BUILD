load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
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
