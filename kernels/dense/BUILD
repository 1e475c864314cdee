load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "cuda_library")

cuda_library(
    name = "move_cuda",
    srcs = ["move_cuda.cu"],
    hdrs = ["move_cuda.h"],
    deps = ["//kernels:launch"],
)

cc_library(
    name = "dense",
    srcs = [
        "matmul.cc",
        "move.cc",
    ],
    hdrs = [
        "matmul.h",
        "move.h",
    ],
    visibility = ["//:kernels_users"],
    deps = [
        ":move_cuda",
        "//device/cuda",
        "//kernels:kernel",
        "@env//:openblas",
    ],
)
