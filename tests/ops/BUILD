load("//tests:rules.bzl", "weir_test")

[
    weir_test(
        name = name + "_test",
        deps = ["//tests/support:runtime_test"],
    )
    for name in [
        "basic",
        "cellwise",
        "factorization",
        "indexing",
        "random",
        "reduction",
        "scan",
        "sorting",
    ]
]
