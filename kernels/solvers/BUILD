load("//tools:rules.bzl", "cuda_library", "weir_library")

cuda_library(
    name = "checks_cuda",
    srcs = ["checks_cuda.cu"],
    hdrs = [
        "checks_cuda.h",
        "pivot.h",
    ],
    deps = ["//kernels:launch"],
)

cuda_library(
    name = "householder_cuda",
    srcs = ["householder_cuda.cu"],
    hdrs = ["householder_cuda.h"],
    deps = ["//kernels:launch"],
)

cuda_library(
    name = "loops_cuda",
    srcs = ["loops_cuda.cu"],
    hdrs = [
        "triangle_loops.h",
        "vector_loops.h",
    ],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "solvers",
    srcs = [
        "batched_lu.cc",
        "least_squares.cc",
        "lu.cc",
        "solver.cc",
        "spectral.cc",
        "triangular.cc",
        "vectors.h",
    ],
    hdrs = [
        "batched_lu.h",
        "least_squares.h",
        "lu.h",
        "solver.h",
        "spectral.h",
        "triangular.h",
    ],
    visibility = ["//:kernels_users"],
    deps = [
        ":checks_cuda",
        ":householder_cuda",
        ":loops_cuda",
        "//kernels:for_each",
        "//kernels/dense",
    ],
)
