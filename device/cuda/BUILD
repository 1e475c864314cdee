load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "launching",
    srcs = ["launching.cc"],
    hdrs = ["launching.h"],
    visibility = ["//:device_users"],
    deps = ["@env//:cudart"],
)

cc_library(
    name = "cuda",
    srcs = glob(["cuda_*.cc"]),
    hdrs = glob(["cuda_*.h"]),
    visibility = ["//:device_users"],
    deps = [
        ":launching",
        "//async",
        "//device",
        "@env//:cublas",
        "@env//:cudart",
        "@env//:cusolver",
        "@env//:cusparse",
        "@env//:nvtx",
    ],
)
