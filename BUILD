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

weir_package(name = "package")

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
]

[
    package_group(
        name = layer + "_users",
        packages = ["//%s/..." % user for user in LAYERS[index:]] + ["//tests/..."],
    )
    for index, layer in enumerate(LAYERS)
]
