load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "cuda_library")

cuda_library(
    name = "checks_cuda",
    srcs = ["checks_cuda.cu"],
    hdrs = [
        "checks_cuda.h",
        "pivot.h",
    ],
    deps = ["//kernels:launch"],
)

cc_library(
    name = "solvers",
    srcs = [
        "lu.cc",
        "solver.cc",
    ],
    hdrs = [
        "lu.h",
        "solver.h",
    ],
    visibility = ["//:kernels_users"],
    deps = [
        ":checks_cuda",
        "//kernels/dense",
    ],
)
