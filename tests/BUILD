load("@rules_cc//cc:defs.bzl", "cc_binary")

# Each test is compiled alone, which is quicker when only one is wanted.
config_setting(
    name = "apart",
    define_values = {"weir_tests": "apart"},
    visibility = [":__subpackages__"],
)

FOLDERS = subpackages(
    include = ["*"],
    # These have no weir_test.
    exclude = [
        "docs",
        "examples",
        "package",
        "support",
        "survey",
    ],
)

# Every test, in one binary to keep the GPU bundle small.
cc_binary(
    name = "gpu_tests",
    testonly = True,
    deps = ["//tests/%s:folder_tests" % folder for folder in FOLDERS] + ["//tests/support:main"],
)
