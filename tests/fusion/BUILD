load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "property_test",
    deps = ["//tests/support:random_graph"],
)

weir_test(
    name = "codegen_test",
    deps = ["//tests/support:random_graph"],
)
