load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "checked_device_test",
    tags = ["concurrent"],
    deps = ["//device/checked"],
)
