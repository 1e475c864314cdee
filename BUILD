load("//packaging:package.bzl", "weir_package")

exports_files([
    ".clang-tidy",
    "LICENSE",
    "README.md",
])

alias(
    name = "weir",
    actual = "//runtime:weir",
    visibility = ["//visibility:public"],
)

alias(
    name = "dnn",
    actual = "//dnn",
    visibility = ["//visibility:public"],
)

alias(
    name = "distributed",
    actual = "//distributed",
    visibility = ["//visibility:public"],
)

# It compiles the kernels again, for more cards, so `//...` leaves it out.
weir_package(
    name = "package",
    srcs = [
        "LICENSE",
        "//include:headers",
        "//packaging:files",
    ],
    library = "//packaging:libweir.so",
    tags = ["manual"],
)

# Each layer may be used by the layers that follow it, and by tests.
LAYERS = [
    "base",
    "async",
    "device",
    "memory",
    "lineage",
    "kernels",
    "ops",
    "planner",
    "runtime",
    "dnn",
    "distributed",
    "packaging",
]

[
    package_group(
        name = layer + "_users",
        packages = ["//%s/..." % user for user in LAYERS[index:]] + ["//tests/..."],
    )
    for index, layer in enumerate(LAYERS)
]
