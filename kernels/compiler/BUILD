load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "compiler",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:kernels_users"],
    deps = [
        "//async",
        "//device/cuda",
        "//lineage:key",
        "@env//:nvrtc",
    ],
)
