load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "device",
    hdrs = ["device.h"],
    visibility = ["//:device_users"],
    deps = [
        "//base",
        "//include:device",
    ],
)
