load("//tools:rules.bzl", "VECTOR_COPTS", "embedded_text", "weir_library")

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
    copts = VECTOR_COPTS,
    visibility = ["//:kernels_users"],
    deps = [
        ":norms_text",
        "//kernels:widest_vectors",
        "//kernels/specialized",
    ],
)
