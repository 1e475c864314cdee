load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "basic_test",
    deps = ["//tests/support:runtime_test"],
)
