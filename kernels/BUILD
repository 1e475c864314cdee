load("//tools:rules.bzl", "weir_library")

package(default_visibility = ["//:kernels_users"])

weir_library(
    name = "kernel",
    hdrs = [
        "addresses.h",
        "function_kernel.h",
        "kernel.h",
        "slabs.h",
        "workspace.h",
    ],
    deps = [
        "//async",
        "//base",
        "//device",
    ],
)

weir_library(
    name = "cpu_threads",
    srcs = ["cpu_threads.cc"],
    hdrs = ["cpu_threads.h"],
    deps = [
        "//async",
        "@weir_env//:openblas",
    ],
)

weir_library(
    name = "ordered_bits",
    hdrs = ["ordered_bits.h"],
)

weir_library(
    name = "widest_vectors",
    hdrs = ["widest_vectors.h"],
)

filegroup(
    name = "basics",
    srcs = [
        "await.cuh",
        "each.cuh",
    ],
)

filegroup(
    name = "warpgroup",
    srcs = ["warpgroup.cuh"],
)

weir_library(
    name = "anchors",
    srcs = ["anchors.cc"],
    hdrs = [
        "anchor.cuh",
        "anchors.h",
    ],
)

weir_library(
    name = "launch",
    hdrs = [
        "await.cuh",
        "each.cuh",
        "for_each.cuh",
        "launch.cuh",
        "loop_body.h",
        "words.h",
    ],
    deps = [
        ":anchors",
        "//base:scalar",
        "//device/cuda:launching",
    ],
)

weir_library(
    name = "for_each",
    hdrs = ["for_each.h"],
    deps = [
        ":kernel",
        ":launch",
        "//device/cuda",
    ],
)

weir_library(
    name = "slabs",
    srcs = [
        "chain.cc",
        "slabs.cc",
    ],
    hdrs = ["chain.h"],
    deps = [
        ":kernel",
        "//kernels/dense",
        "//kernels/dense:states",
    ],
)
