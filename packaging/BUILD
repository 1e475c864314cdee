load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@weir_env//:settings.bzl", "INSTALLED_ABSEIL", "PREFIX")
load("//tools:rules.bzl", "architectures_flag", "weir_library")

package(default_visibility = ["//:__pkg__"])

exports_files(["pack"])

# Machine code for each family of cards, and PTX for those to come.
architectures_flag(
    name = "cuda_architectures",
    build_setting_default = [
        "compute_75",
        "sm_75",
        "sm_80",
        "sm_90",
        "sm_100",
        "sm_120",
    ],
)

PARTS = [
    "//:distributed",
    "//:dnn",
    "//:weir",
    "//io:matrix_market",
    "//io:npy",
    "//io:safetensors",
]

# Linked to CUDA's libraries, only to see what it takes from them.
cc_binary(
    name = "liblinked.so",
    linkopts = ["-Wl,--as-needed"],
    linkshared = True,
    deps = PARTS,
)

genrule(
    name = "imports_inc",
    srcs = [":liblinked.so"],
    outs = ["imports.inc"],
    cmd = "$(location list_imports) %s $< >$@" % PREFIX,
    tools = ["list_imports"],
)

weir_library(
    name = "imports",
    srcs = ["imports.cc"],
    textual_hdrs = ["imports.inc"],
    deps = ["//device/cuda"],
)

cc_binary(
    name = "libweir.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-soname,libweir.so",
        "-Wl,--as-needed",
        # Its threads and exit handlers may outlive a dlclose().
        "-Wl,-z,nodelete",
        # The program links its own Abseil, which may be static.
    ] + ([] if INSTALLED_ABSEIL else ["-Wl,--no-undefined"]),
    linkshared = True,
    deps = PARTS + [":imports"],
)

filegroup(
    name = "files",
    srcs = [
        "NOTICE",
        "weir.pc",
        "weirConfig.cmake",
        "weirConfigVersion.cmake",
    ],
)
