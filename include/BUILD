load("@rules_cc//cc:defs.bzl", "cc_library")

filegroup(
    name = "headers",
    srcs = glob(["weir/*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
)

# Device code needs this one, and NVRTC its text.
cc_library(
    name = "half",
    hdrs = ["weir/half.h"],
    includes = ["."],
    visibility = ["//base:__pkg__"],
)

exports_files(
    ["weir/half.h"],
    visibility = ["//base:__pkg__"],
)

# Each public header belongs to the layer that implements it, and is reached through that layer.
[
    cc_library(
        name = layer,
        hdrs = ["weir/%s.h" % header for header in headers],
        includes = ["."],
        visibility = ["//%s:__subpackages__" % layer],
    )
    for layer, headers in {
        "async": [
            "executor",
            "future",
            "future_state",
        ],
        "base": [
            "host_matrix",
            "types",
            "user_body",
            "version",
        ],
        "device": ["device_info"],
        "distributed": ["distributed"],
        "dnn": ["dnn"],
        "io": [
            "matrix_market",
            "npy",
            "safetensors",
        ],
        "lineage": [
            "cache",
            "matrix",
            "structure",
            "task",
        ],
        "memory": ["eviction"],
        "ops": [
            "cellwise",
            "groups",
            "linalg",
            "norms",
            "random",
            "reductions",
            "scans",
            "sequences",
            "sorting",
            "sparse",
            "user_ops",
        ],
        "runtime": [
            "compiled",
            "explain",
            "function",
            "runtime",
            "weir",
        ],
        "runtime/actor": ["lease"],
        "runtime/interop": ["dlpack"],
        "runtime/jobs": [
            "submit_options",
            "tenant",
        ],
        "runtime/stats": ["stats"],
        "runtime/tables": ["table"],
    }.items()
]
