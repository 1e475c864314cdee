load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "file",
    srcs = [
        "errors.cc",
        "file.cc",
        "foreign.cc",
    ],
    hdrs = [
        "errors.h",
        "file.h",
        "foreign.h",
    ],
    deps = ["//base"],
)

weir_library(
    name = "npy",
    srcs = [
        "npy.cc",
        "npy_cells.cc",
        "npy_cells.h",
        "npy_header.cc",
        "npy_header.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":file",
        "//base",
        "//include:io",
    ],
)

weir_library(
    name = "matrix_market",
    srcs = [
        "mtx_header.cc",
        "mtx_header.h",
        "mtx_read.cc",
        "mtx_text.cc",
        "mtx_text.h",
        "mtx_write.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":file",
        "//base",
        "//include:io",
    ],
)
