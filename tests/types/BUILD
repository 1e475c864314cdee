load("//tests:rules.bzl", "test_library", "weir_test")

test_library(
    name = "exact",
    srcs = ["exact.cc"],
    hdrs = ["exact.h"],
    deps = ["//tests/support:runtime_test"],
)

[
    weir_test(
        name = name + "_test",
        deps = [
            ":exact",
            "//tests/support:runtime_test",
        ],
    )
    for name in [
        "floating",
        "integers",
        "property",
    ]
]
