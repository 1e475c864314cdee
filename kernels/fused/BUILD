load("//tools:rules.bzl", "VECTOR_COPTS", "cuda_library", "embedded_text", "weir_library")

package(default_visibility = ["//:kernels_users"])

weir_library(
    name = "program",
    srcs = [
        "order.cc",
        "program.cc",
        "tiling.cc",
        "user_source.cc",
    ],
    hdrs = [
        "order.h",
        "program.h",
        "tiling.h",
        "user_source.h",
    ],
    deps = ["//base"],
)

embedded_text(
    name = "prelude",
    srcs = [
        # do not sort
        "//base:scalar_headers",
        "//kernels:basics",
        "trees.cuh",
        "prelude.cuh",
        "reductions.cuh",
    ],
)

weir_library(
    name = "cuda",
    srcs = [
        "cuda_kernel.cc",
        "cuda_source.cc",
    ],
    hdrs = [
        "cuda_kernel.h",
        "cuda_source.h",
    ],
    deps = [
        ":prelude",
        ":program",
        "//kernels:kernel",
        "//kernels/compiler",
    ],
)

weir_library(
    name = "cpu_cells",
    srcs = [
        "cpu_cells.cc",
        "cpu_functions.cc",
        "cpu_functions.h",
    ],
    hdrs = ["cpu_cells.h"],
    copts = VECTOR_COPTS,
    deps = [
        "//base",
        "//kernels:widest_vectors",
        "@weir_env//:sleef",
    ],
)

weir_library(
    name = "cpu_reductions",
    srcs = ["cpu_reductions.cc"],
    hdrs = ["cpu_reductions.h"],
    copts = VECTOR_COPTS,
    deps = [
        "//base",
        "//kernels:ordered_bits",
        "//kernels:widest_vectors",
    ],
)

weir_library(
    name = "cpu",
    srcs = [
        "cpu_kernel.cc",
        "cpu_tile.cc",
    ],
    hdrs = [
        "cpu_kernel.h",
        "cpu_tile.h",
    ],
    copts = VECTOR_COPTS,
    deps = [
        ":cpu_cells",
        ":cpu_reductions",
        ":program",
        "//kernels:kernel",
        "//kernels:launch",
    ],
)

embedded_text(
    name = "user_row_prelude",
    srcs = [
        # do not sort
        "//base:scalar_headers",
        "//kernels:basics",
        "user_row.cuh",
    ],
)

weir_library(
    name = "user_row",
    srcs = ["user_row.cc"],
    hdrs = ["user_row.h"],
    deps = [
        ":program",
        ":user_row_prelude",
        "//kernels:kernel",
        "//kernels/compiler",
    ],
)

cuda_library(
    name = "dots_cuda",
    srcs = ["dots_cuda.cu"],
    hdrs = [
        "dots_cuda.h",
        "trees.cuh",
    ],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "dots",
    srcs = ["dots.cc"],
    hdrs = ["dots.h"],
    deps = [
        ":cpu",
        ":dots_cuda",
        "//device/cuda",
    ],
)
