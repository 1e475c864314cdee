load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "memory_test",
    tags = ["concurrent"],
    deps = [
        "//tests/runtime:squares",
        "//tests/support:tasks",
    ],
)

weir_test(
    name = "order_test",
    deps = [
        "//kernels/sparse:sampled_product",
        "//tests/support:runtime_test",
    ],
)

[
    weir_test(
        name = name,
        deps = ["//tests/support:runtime_test"],
    )
    for name in [
        "property_test",
        "sparse_test",
    ]
]
