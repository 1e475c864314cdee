load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "npy_test",
    linkopts = ["-pthread"],
    tags = ["concurrent"],
    deps = ["//io:npy"],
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
