load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "dlpack_test",
    tags = ["concurrent"],
    deps = [
        "//tests/runtime:squares",
        "//tests/support:tasks",
        "@weir_env//:dlpack",
    ],
)

cc_binary(
    name = "libshim.so",
    testonly = True,
    srcs = ["shim.cc"],
    linkshared = True,
    deps = [
        "//:dnn",
        "//:weir",
        "@weir_env//:cudart",
        "@weir_env//:dlpack",
    ],
)

sh_test(
    name = "frameworks_test",
    srcs = ["frameworks_test.py"],
    data = [":libshim.so"],
    env = {"WEIR_SHIM": "$(location :libshim.so)"},
)
