load("@rules_cc//cc:defs.bzl", "cc_binary")

# Every test that has a GPU case, in one binary to keep the GPU bundle small.
cc_binary(
    name = "gpu_tests",
    testonly = True,
    deps = [
        "//tests/fusion:fusion_test_lib",
        "//tests/fusion:property_test_lib",
        "//tests/fusion:user_ops_test_lib",
        "//tests/ops:basic_test_lib",
        "//tests/ops:cellwise_test_lib",
        "//tests/ops:factorization_test_lib",
        "//tests/ops:indexing_test_lib",
        "//tests/ops:random_test_lib",
        "//tests/ops:reduction_test_lib",
        "//tests/ops:scan_test_lib",
        "//tests/ops:sorting_test_lib",
        "//tests/runtime:lease_test_lib",
        "//tests/runtime:lifecycle_test_lib",
        "//tests/runtime:memory_test_lib",
        "//tests/runtime:panels_test_lib",
        "//tests/runtime:property_test_lib",
        "//tests/runtime:reuse_test_lib",
        "//tests/runtime:task_test_lib",
        "//tests/runtime:tiers_test_lib",
        "//tests/support:main",
    ],
)
