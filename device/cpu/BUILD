load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "cpu",
    srcs = ["cpu_device.cc"],
    hdrs = ["cpu_device.h"],
    visibility = ["//:device_users"],
    deps = [
        "//async",
        "//device",
    ],
)
