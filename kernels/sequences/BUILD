load("//tools:rules.bzl", "embedded_text", "weir_library")

OFFSETS = [
    # do not sort
    "offsets.h",
    "offsets.cuh",
]

ATTENTION = OFFSETS + [
    # do not sort
    "attention_arguments.h",
    "attention_block.cuh",
]

embedded_text(
    name = "attention_fma_text",
    srcs = ATTENTION + ["attention_fma.cuh"],
)

embedded_text(
    name = "attention_tensor_text",
    srcs = ATTENTION + [
        # do not sort
        "//kernels:warpgroup",
        "tensor_tiles.cuh",
        "attention_tensor.cuh",
    ],
)

embedded_text(
    name = "segments_text",
    srcs = OFFSETS + [
        # do not sort
        "segments_arguments.h",
        "segments.cuh",
    ],
)

weir_library(
    name = "sequences",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:kernels_users"],
    deps = [
        ":attention_fma_text",
        ":attention_tensor_text",
        ":segments_text",
        "//kernels/dense:indexing",
        "//kernels/specialized",
        "@weir_env//:openblas",
    ],
)
