load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

package(default_visibility = [
    "//bench:__pkg__",
    "//tests:__subpackages__",
])

EXAMPLES = [
    "conjugate_gradients",
    "describe",
    "nmf",
    "pagerank",
    "least_squares",
    "out_of_core",
    "ridge_cv",
    "stepwise",
]

cc_library(
    name = "cli",
    srcs = [
        "cli.cc",
        "samples.cc",
    ],
    hdrs = ["cli.h"],
    deps = [
        "//:weir",
        "//io:matrix_market",
        "//io:npy",
        "@env//:json",
    ],
)

cc_library(
    name = "models",
    hdrs = [
        "conjugate_gradients.h",
        "ridge.h",
        "stepwise.h",
    ],
    deps = ["//:weir"],
)

[
    cc_binary(
        name = name,
        srcs = [name + ".cc"],
        deps = [
            ":cli",
            ":models",
        ],
    )
    for name in EXAMPLES
]

cc_binary(
    name = "server",
    srcs = ["server.cc"],
    deps = [
        ":cli",
        "@env//:httplib",
        "@env//:json",
    ],
)

filegroup(
    name = "programs",
    srcs = EXAMPLES + ["server"],
)
