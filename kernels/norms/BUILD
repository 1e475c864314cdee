load("//tools:rules.bzl", "embedded_text", "weir_library")

embedded_text(
    name = "norms_text",
    srcs = [
        # do not sort
        "standardizer.h",
        "norms.cuh",
    ],
)

weir_library(
    name = "norms",
    srcs = glob(["*.cc"]) + ["standardizer.h"],
    hdrs = ["norms.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":norms_text",
        "//kernels/specialized",
    ],
)
