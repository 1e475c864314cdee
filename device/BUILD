load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "device",
    hdrs = ["device.h"],
    visibility = ["//:device_users"],
    deps = [
        "//base",
        "//include:device",
    ],
)
