load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "launching",
    srcs = ["launching.cc"],
    hdrs = ["launching.h"],
    visibility = ["//:device_users"],
    deps = ["@weir_env//:cudart"],
)

weir_library(
    name = "cuda",
    srcs = glob(["cuda_*.cc"]),
    hdrs = glob(["cuda_*.h"]),
    visibility = ["//:device_users"],
    deps = [
        ":launching",
        "//async",
        "//device",
        "@weir_env//:cublas",
        "@weir_env//:cudart",
        "@weir_env//:cusolver",
        "@weir_env//:nvtx",
    ],
)
