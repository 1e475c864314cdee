load("//tools:rules.bzl", "cuda_library", "weir_library")

cuda_library(
    name = "pooling_cuda",
    srcs = ["pooling_cuda.cu"],
    hdrs = [
        "geometry.h",
        "pooling_loops.h",
    ],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "dnn",
    srcs = glob(["*.cc"]),
    hdrs = [
        "convolution.h",
        "cudnn.h",
        "pooling.h",
    ],
    visibility = ["//:kernels_users"],
    deps = [
        ":pooling_cuda",
        "//kernels:for_each",
        "//kernels/compiler",
        "@weir_env//:cudnn",
        "@weir_env//:openblas",
    ],
)
