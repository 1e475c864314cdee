load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "one_value_test",
    srcs = [
        "formulas.cc",
        "formulas.h",
        "one_value_test.cc",
    ],
    tags = ["concurrent"],
    deps = ["//tests/support:runtime_test"],
)

weir_test(
    name = "limits_test",
    deps = [
        "//planner",
        "//tests/support:tasks",
    ],
)

[
    weir_test(
        name = name,
        deps = [
            "//examples:models",
            "//tests/support:tasks",
        ],
    )
    for name in [
        "budgets_test",
        "growth_test",
        "orders_test",
        "ranges_test",
    ]
]
