load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "property_test",
    deps = ["//tests/support:random_graph"],
)

weir_test(
    name = "codegen_test",
    deps = ["//tests/support:random_graph"],
)

weir_test(
    name = "fusion_test",
    deps = ["//tests/support:runtime_test"],
)

weir_test(
    name = "kernel_cache_test",
    tags = ["concurrent"],
    deps = [
        "//base:at_exit",
        "//kernels/compiler",
    ],
)

weir_test(
    name = "strides_test",
    deps = [
        "//ops",
        "//tests/support:runtime_test",
    ],
)

weir_test(
    name = "user_ops_test",
    deps = ["//tests/support:runtime_test"],
)
