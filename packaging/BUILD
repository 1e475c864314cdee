load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = ["//:__pkg__"])

exports_files(["pack"])

cc_binary(
    name = "libweir.so",
    additional_linker_inputs = ["exports.map"],
    linkopts = [
        "-Wl,--version-script=$(location exports.map)",
        "-Wl,-soname,libweir.so",
        "-Wl,--as-needed",
        "-Wl,--no-undefined",
        # Its threads and exit handlers may outlive a dlclose().
        "-Wl,-z,nodelete",
    ],
    linkshared = True,
    deps = [
        "//:dnn",
        "//:weir",
        "//io:matrix_market",
        "//io:npy",
        "//io:safetensors",
    ],
)

filegroup(
    name = "files",
    srcs = [
        "NOTICE",
        "weir.pc",
        "weirConfig.cmake",
    ],
)
