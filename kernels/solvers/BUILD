load("//tools:rules.bzl", "cuda_library", "weir_library")

weir_library(
    name = "solve_limits",
    hdrs = ["solve_limits.h"],
    visibility = ["//:kernels_users"],
    deps = ["//base"],
)

weir_library(
    name = "team",
    srcs = ["cpu_lines.cc"],
    hdrs = [
        "cpu_lines.h",
        "numbers.h",
        "team.h",
    ],
    # At -O2, GCC vectorises no loop of unknown length.
    copts = ["-O3"],
    deps = [
        "//kernels:launch",
        "//kernels:widest_vectors",
    ],
)

weir_library(
    name = "lu_steps",
    hdrs = [
        "equilibration.h",
        "lu_steps.h",
    ],
    deps = [":team"],
)

cuda_library(
    name = "block_lu_cuda",
    srcs = ["block_lu_cuda.cu"],
    hdrs = ["block_lu_cuda.h"],
    deps = [
        ":lu_steps",
        "//kernels:launch",
    ],
)

cuda_library(
    name = "substitution_cuda",
    srcs = ["substitution_cuda.cu"],
    hdrs = ["substitution_cuda.h"],
    deps = [
        ":team",
        "//kernels:launch",
    ],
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
        "cholesky_loops.h",
        "factor_loops.h",
        "triangle_loops.h",
        "trsm_loops.h",
        "vector_loops.h",
    ],
    deps = [
        ":lu_steps",
        ":team",
        "//kernels:launch",
    ],
)

weir_library(
    name = "solvers",
    srcs = [
        "cpu_lu_steps.cc",
        "cpu_lu_steps.h",
        "factors.cc",
        "least_squares.cc",
        "library_lu.cc",
        "library_lu.h",
        "lu.cc",
        "solver.cc",
        "spectral.cc",
        "triangular.cc",
        "vectors.h",
    ],
    hdrs = [
        "factors.h",
        "least_squares.h",
        "lu.h",
        "solver.h",
        "spectral.h",
        "triangular.h",
    ],
    visibility = ["//:kernels_users"],
    deps = [
        ":block_lu_cuda",
        ":householder_cuda",
        ":loops_cuda",
        ":lu_steps",
        ":solve_limits",
        ":substitution_cuda",
        ":team",
        "//kernels:for_each",
        "//kernels/dense",
    ],
)
