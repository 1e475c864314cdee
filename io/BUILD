load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "file",
    srcs = [
        "cells.cc",
        "errors.cc",
        "file.cc",
        "foreign.cc",
    ],
    hdrs = [
        "cells.h",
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

weir_library(
    name = "safetensors",
    srcs = [
        "json_walk.cc",
        "json_walk.h",
        "safetensors.cc",
        "safetensors_header.cc",
        "safetensors_header.h",
        "safetensors_index.cc",
        "safetensors_index.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":file",
        "//base",
        "//include:io",
        "@weir_env//:json",
    ],
)
