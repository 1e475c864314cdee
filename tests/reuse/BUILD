load("//tests:rules.bzl", "weir_test")

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = [
            "//examples:models",
            "//io:npy",
            "//tests/runtime:squares",
            "//tests/support:random_graph",
            "//tests/support:tasks",
        ],
    )
    for name in [
        "cache_test",
        "function_test",
        "property_test",
    ]
]

[
    weir_test(
        name = name,
        deps = [
            "//examples:models",
            "//tests/support:tasks",
        ],
    )
    for name in [
        "batching_test",
        "loops_test",
        "partial_test",
        "scoring_test",
    ]
]
