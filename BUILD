exports_files([".clang-tidy"])

alias(
    name = "weir",
    actual = "//runtime:weir",
    visibility = ["//visibility:public"],
)

# Each layer may be used by the layers that follow it, and by tests.
LAYERS = [
    "base",
    "async",
    "device",
    "memory",
    "lineage",
    "kernels",
    "planner",
    "runtime",
]

[
    package_group(
        name = layer + "_users",
        packages = ["//%s/..." % user for user in LAYERS[index:]] + ["//tests/..."],
    )
    for index, layer in enumerate(LAYERS)
]
