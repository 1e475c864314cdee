load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "future_test",
    tags = ["concurrent"],
    deps = ["//async"],
)
