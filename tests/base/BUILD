load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "dtype_test",
    deps = [
        "//base",
        "//device/cpu",
        "//device/cuda",
        "//kernels/dense",
        "//tests/support:runtime_test",
        "@weir_env//:dlpack",
    ],
)

weir_test(
    name = "hasher_test",
    deps = [
        "//lineage",
        "@weir_env//:sodium",
    ],
)

weir_test(
    name = "shared_lru_test",
    deps = ["//base"],
)
