load("//tests:rules.bzl", "test_library", "weir_test")

test_library(
    name = "company",
    hdrs = ["company.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/serving:holdups"],
)

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = [":company"],
    )
    for name in [
        "batches_test",
        "compiled_test",
        "property_test",
    ]
]

weir_test(
    name = "known_formulas_test",
    deps = [
        "//ops",
        "//tests/support:runtime_test",
    ],
)
