load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "npy",
    srcs = [
        "file.cc",
        "file.h",
        "npy.cc",
        "npy_cells.cc",
        "npy_cells.h",
        "npy_header.cc",
        "npy_header.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//base",
        "//include:io",
    ],
)
