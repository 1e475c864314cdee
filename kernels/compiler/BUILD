load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "compiler",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:kernels_users"],
    deps = [
        "//async",
        "//base:at_exit",
        "//device/cuda",
        "//lineage:key",
        "@weir_env//:nvrtc",
    ],
)
