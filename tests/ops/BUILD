load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "basic_test",
    deps = ["//tests/support:runtime_test"],
)

weir_test(
    name = "scan_test",
    deps = ["//tests/support:runtime_test"],
)

weir_test(
    name = "indexing_test",
    deps = ["//tests/support:runtime_test"],
)

weir_test(
    name = "sorting_test",
    deps = ["//tests/support:runtime_test"],
)

weir_test(
    name = "random_test",
    deps = [
        "//kernels/dense:random",
        "//tests/support:runtime_test",
    ],
)

weir_test(
    name = "factorization_test",
    # The test follows this link to find the checkout, and the data beside it.
    data = ["factorization_test.cc"],
    deps = [
        "//io:npy",
        "//tests/support:runtime_test",
    ],
)
