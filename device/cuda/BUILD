load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:device_users"],
    deps = [
        "//async",
        "//device",
        "@env//:cublas",
        "@env//:cudart",
        "@env//:cusolver",
        "@env//:cusparse",
        "@env//:nvtx",
    ],
)
