load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "npy_test",
    linkopts = ["-pthread"],
    tags = ["concurrent"],
    deps = ["//io:npy"],
)

weir_test(
    name = "matrix_market_test",
    tags = ["concurrent"],
    deps = [
        ":scratch_file",
        "//io:matrix_market",
        "@weir_env//:json",
    ],
)

weir_test(
    name = "foreign_test",
    deps = [
        ":scratch_file",
        "//io:matrix_market",
        "//io:npy",
    ],
)

weir_test(
    name = "fuzz_test",
    tags = ["concurrent"],
    deps = [
        ":scratch_file",
        "//io:matrix_market",
        "//io:npy",
        "//io:safetensors",
    ],
)

weir_test(
    name = "safetensors_test",
    tags = ["concurrent"],
    deps = [
        ":scratch_file",
        "//io:safetensors",
    ],
)

cc_library(
    name = "scratch_file",
    testonly = True,
    hdrs = ["scratch_file.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support:matchers"],
)

cc_binary(
    name = "npy_copy",
    testonly = True,
    srcs = ["npy_copy.cc"],
    deps = ["//io:npy"],
)

# Not a py_test, whose rules need the network. The environment's Python is first on the PATH.
sh_test(
    name = "numpy_test",
    srcs = ["numpy_test.py"],
    data = [":npy_copy"],
    env = {"NPY_COPY": "$(rootpath :npy_copy)"},
)
