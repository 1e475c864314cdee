load("//tools:rules.bzl", "weir_library")

package(default_visibility = ["//:base_users"])

# Compiled for the device as well, so free of other libraries.
SCALAR_HEADERS = [
    # do not sort
    "cell_types.h",
    "cell_ops.h",
    "csr.h",
    "reducers.h",
]

filegroup(
    name = "scalar_headers",
    srcs = ["//include:weir/half.h"] + SCALAR_HEADERS,
)

weir_library(
    name = "scalar",
    hdrs = SCALAR_HEADERS,
    deps = ["//include:half"],
)

weir_library(
    name = "base",
    srcs = [
        "dtype.cc",
        "fork.cc",
        "host_matrix.cc",
        "host_memory.cc",
        "op.cc",
        "shape.cc",
        "trace.cc",
        "version.cc",
    ],
    hdrs = [
        "attributes.h",
        "dtype.h",
        "fork.h",
        "host_memory.h",
        "lru.h",
        "op.h",
        "shape.h",
        "shared_lru.h",
        "sightings.h",
        "status.h",
        "trace.h",
    ],
    visibility = [
        "//:base_users",
        "//io:__pkg__",
    ],
    deps = [
        ":scalar",
        "//include:base",
        "@weir_env//:absl",
        "@weir_env//:nvtx",
    ],
)

weir_library(
    name = "at_exit",
    srcs = ["at_exit.cc"],
    hdrs = ["at_exit.h"],
    deps = [":base"],
)
