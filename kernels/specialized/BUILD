load("//tools:rules.bzl", "embedded_text", "weir_library")

embedded_text(
    name = "prelude",
    srcs = [
        # do not sort
        "//base:scalar_headers",
        "//kernels:basics",
        "cell_packs.cuh",
    ],
)

weir_library(
    name = "specialized",
    srcs = ["specialized_kernel.cc"],
    hdrs = ["specialized_kernel.h"],
    visibility = ["//:kernels_users"],
    deps = [
        ":prelude",
        "//kernels:kernel",
        "//kernels/compiler",
    ],
)
