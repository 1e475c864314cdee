load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "kernel",
    hdrs = ["kernel.h"],
    visibility = ["//:kernels_users"],
    deps = [
        "//async",
        "//base",
        "//device",
    ],
)
