load("//tools:rules.bzl", "VECTOR_COPTS", "cuda_library", "embedded_text", "weir_library")

package(default_visibility = ["//:kernels_users"])

weir_library(
    name = "program",
    hdrs = ["entry_program.h"],
    deps = ["//kernels/fused:program"],
)

weir_library(
    name = "walks",
    hdrs = ["walks.h"],
    deps = ["//base:scalar"],
)

embedded_text(
    name = "entries_text",
    srcs = [
        # do not sort
        "//base:scalar_headers",
        "//kernels:basics",
        "zeros.h",
        "packs.h",
        "lanes.cuh",
        "dots.cuh",
        "sinks.cuh",
        "entries.cuh",
    ],
)

weir_library(
    name = "entries",
    srcs = [
        "entries_cpu.cc",
        "entries_cuda.cc",
        "entry_layout.cc",
        "entry_layout.h",
        "packs.h",
        "zeros.h",
    ],
    hdrs = ["entry_kernels.h"],
    copts = VECTOR_COPTS,
    deps = [
        ":entries_text",
        ":program",
        ":walks",
        "//kernels/compiler",
        "//kernels/dense",
        "//kernels/fused:cpu",
    ],
)

cuda_library(
    name = "sampled_product_cuda",
    srcs = ["sampled_product_cuda.cu"],
    hdrs = [
        "packs.h",
        "sampled_product_cuda.h",
    ],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "sampled_product",
    srcs = ["sampled_product.cc"],
    hdrs = ["sampled_product.h"],
    deps = [
        ":sampled_product_cuda",
        "//device/cuda",
        "//kernels:widest_vectors",
        "//kernels/dense:small_shapes",
    ],
)

cuda_library(
    name = "loops_cuda",
    srcs = ["loops_cuda.cu"],
    hdrs = [
        "product_loop.h",
        "structure_loops.h",
    ],
    deps = [
        ":walks",
        "//kernels:launch",
    ],
)

cuda_library(
    name = "primitives_cuda",
    srcs = ["primitives_cuda.cu"],
    hdrs = ["primitives_cuda.h"],
    deps = ["//kernels:anchors"],
)

weir_library(
    name = "structure",
    srcs = [
        "counted.cc",
        "counted.h",
        "product.cc",
        "structure.cc",
    ],
    hdrs = ["structure.h"],
    deps = [
        ":loops_cuda",
        ":primitives_cuda",
        "//kernels:for_each",
        "//kernels/dense",
    ],
)
