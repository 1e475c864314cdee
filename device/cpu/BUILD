load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "cpu",
    srcs = ["cpu_device.cc"],
    hdrs = ["cpu_device.h"],
    visibility = ["//:device_users"],
    deps = [
        "//async",
        "//device",
    ],
)
