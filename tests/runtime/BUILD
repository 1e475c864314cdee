load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "property_test",
    tags = ["concurrent"],
    deps = ["//tests/support:random_graph"],
)

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = [
            "//examples:ridge",
            "//tests/support:tasks",
        ],
    )
    for name in [
        "lifecycle_test",
        "memory_test",
        "reuse_test",
        "task_test",
    ]
]
