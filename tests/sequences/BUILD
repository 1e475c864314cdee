load("//tests:rules.bzl", "weir_test")

[
    weir_test(
        name = name + "_test",
        srcs = [
            name + "_test.cc",
            "helpers.h",
        ],
        deps = ["//tests/support:runtime_test"],
    )
    for name in [
        "attention",
        "bags",
        "norms",
        "segments",
    ]
]

weir_test(
    name = "cards_test",
    deps = [
        "//kernels/norms",
        "//kernels/sequences",
    ],
)
