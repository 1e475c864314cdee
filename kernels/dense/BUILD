load("//tools:rules.bzl", "VECTOR_COPTS", "cuda_library", "weir_library")

cuda_library(
    name = "move_cuda",
    srcs = ["move_cuda.cu"],
    hdrs = ["move_cuda.h"],
    deps = ["//kernels:launch"],
)

cuda_library(
    name = "relay_cuda",
    srcs = ["relay_cuda.cu"],
    hdrs = ["relay_cuda.h"],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "relay",
    srcs = ["relay.cc"],
    hdrs = ["relay.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":relay_cuda",
        "//device/cuda",
    ],
)

cuda_library(
    name = "small_products_cuda",
    srcs = ["small_products_cuda.cu"],
    hdrs = ["small_products_cuda.h"],
    deps = ["//kernels:launch"],
)

cuda_library(
    name = "tall_products_cuda",
    srcs = ["tall_products_cuda.cu"],
    hdrs = ["tall_products_cuda.h"],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "small_shapes",
    hdrs = [
        "attrs.h",
        "small_shapes.h",
    ],
    visibility = ["//:kernels_users"],
    deps = ["//kernels:kernel"],
)

weir_library(
    name = "dense",
    srcs = [
        "batches.cc",
        "matmul.cc",
        "move.cc",
    ],
    hdrs = [
        "batches.h",
        "matmul.h",
        "move.h",
    ],
    visibility = ["//:kernels_users"],
    deps = [
        ":move_cuda",
        ":small_products_cuda",
        ":small_shapes",
        ":tall_products_cuda",
        "//device/cuda",
        "//kernels:kernel",
        "//kernels:launch",
        "@weir_env//:openblas",
    ],
)

weir_library(
    name = "lines",
    hdrs = ["lines.h"],
    visibility = ["//kernels:__subpackages__"],
    deps = ["//base:scalar"],
)

cuda_library(
    name = "scan_cuda",
    srcs = ["scan_cuda.cu"],
    hdrs = [
        "scan_cuda.h",
        "scanners.h",
    ],
    deps = [
        ":lines",
        "//kernels:launch",
    ],
)

weir_library(
    name = "scan",
    srcs = [
        "axis.h",
        "scan.cc",
    ],
    hdrs = ["scan.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":scan_cuda",
        "//device/cuda",
        "//kernels:kernel",
    ],
)

cuda_library(
    name = "sort_cuda",
    srcs = [
        "select_cuda.cu",
        "sort_cuda.cu",
    ],
    hdrs = [
        "select_cuda.h",
        "sort_cuda.h",
        "sort_job.h",
    ],
    deps = [
        ":lines",
        "//base",
        "//kernels:launch",
    ],
)

weir_library(
    name = "sort",
    srcs = [
        "axis.h",
        "sort.cc",
    ],
    hdrs = ["sort.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":small_shapes",
        ":sort_cpu",
        ":sort_cuda",
        "//device/cuda",
        "//kernels:kernel",
    ],
)

cuda_library(
    name = "indexing_cuda",
    srcs = ["indexing_cuda.cu"],
    hdrs = ["indexing_loops.h"],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "indexing",
    srcs = ["indexing.cc"],
    hdrs = ["indexing.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":dense",
        ":indexing_cuda",
        "//kernels:for_each",
    ],
)

cuda_library(
    name = "random_cuda",
    srcs = ["random_cuda.cu"],
    hdrs = ["draws.h"],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "random",
    srcs = ["random.cc"],
    hdrs = ["random.h"],
    copts = VECTOR_COPTS,
    visibility = ["//:kernels_users"],
    deps = [
        ":random_cuda",
        "//kernels:for_each",
        "//kernels:widest_vectors",
    ],
)

cuda_library(
    name = "states_cuda",
    srcs = ["states_cuda.cu"],
    hdrs = ["state_loops.h"],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "states",
    hdrs = ["states.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":states_cuda",
        "//kernels:for_each",
    ],
)

cuda_library(
    name = "grouping_cuda",
    srcs = ["grouping_cuda.cu"],
    hdrs = ["grouping_loops.h"],
    deps = [
        ":indexing_cuda",
        "//kernels:launch",
    ],
)

weir_library(
    name = "grouping",
    srcs = ["grouping.cc"],
    hdrs = ["grouping.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":grouping_cuda",
        ":indexing",
    ],
)

cuda_library(
    name = "recurrence_cuda",
    srcs = ["recurrence_cuda.cu"],
    hdrs = ["recurrence_loops.h"],
    deps = [
        ":lines",
        "//kernels:launch",
    ],
)

weir_library(
    name = "recurrence",
    srcs = [
        "axis.h",
        "recurrence.cc",
    ],
    hdrs = ["recurrence.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":recurrence_cuda",
        "//kernels:for_each",
    ],
)

cuda_library(
    name = "unranked_cuda",
    srcs = ["unranked_cuda.cu"],
    hdrs = ["unranked_loops.h"],
    deps = [
        ":lines",
        "//kernels:launch",
    ],
)

weir_library(
    name = "unranked",
    srcs = [
        "axis.h",
        "unranked.cc",
    ],
    hdrs = ["unranked.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":sort",
        ":sort_cpu",
        ":unranked_cuda",
        "//kernels:for_each",
    ],
)

weir_library(
    name = "sort_cpu",
    srcs = ["sort_cpu.cc"],
    hdrs = ["sort_cpu.h"],
    copts = VECTOR_COPTS,
    deps = [
        ":sort_cuda",
        "//kernels:kernel",
        "//kernels:ordered_bits",
        "//kernels:widest_vectors",
        "@weir_env//:hwy",
    ],
)
