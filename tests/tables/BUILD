load("//tests:rules.bzl", "weir_test")

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = ["//tests/serving:holdups"],
    )
    for name in [
        "live_test",
        "table_test",
    ]
]
