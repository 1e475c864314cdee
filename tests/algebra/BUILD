load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "property_test",
    srcs = [
        "property_test.cc",
        "worked.cc",
        "worked.h",
    ],
    deps = [
        "//planner",
        "//tests/support:runtime_test",
    ],
)

[
    weir_test(
        name = name,
        deps = ["//tests/support:runtime_test"],
    )
    for name in [
        "rewrites_test",
        "structure_test",
    ]
]

weir_test(
    name = "promises_test",
    tags = ["concurrent"],
    deps = ["//tests/batching:company"],
)
