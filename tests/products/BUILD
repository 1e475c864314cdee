load("//tests:rules.bzl", "test_library", "weir_test")

TESTS = [
    "accuracy",
    "batch",
    "epilogue",
    "search",
    "tiling",
]

test_library(
    name = "operands",
    srcs = ["operands.cc"],
    hdrs = ["operands.h"],
    deps = ["//tests/support:runtime_test"],
)

[
    weir_test(
        name = name + "_test",
        deps = [
            ":operands",
            "//kernels/compiler",
            "//kernels/products:tensor",
        ],
    )
    for name in TESTS
]
