load("//tools:rules.bzl", "cuda_library", "embedded_text", "weir_library")

package(default_visibility = ["//:kernels_users"])

embedded_text(
    name = "prelude",
    srcs = [
        # do not sort
        "//kernels:warpgroup",
        "arguments.h",
        "delivery.cuh",
        "selecting.cuh",
    ],
)

embedded_text(
    name = "copied_tiles",
    srcs = [
        # do not sort
        "hopper.cuh",
        "copied_tiles.cuh",
    ],
)

embedded_text(
    name = "split_tiles",
    srcs = [
        "hopper.cuh",
        "pieces.cuh",
        "split_tiles.cuh",
    ],
)

embedded_text(
    name = "split_slabs",
    srcs = [
        "pieces.cuh",
        "split_slabs.cuh",
    ],
)

embedded_text(
    name = "listing",
    srcs = ["listing.cuh"],
)

weir_library(
    name = "tensor",
    srcs = [
        "filter.cc",
        "source.cc",
        "tensor_kernel.cc",
        "tiling.cc",
    ],
    hdrs = [
        "arguments.h",
        "filter.h",
        "source.h",
        "spec.h",
        "tensor_kernel.h",
        "tiling.h",
    ],
    deps = [
        ":copied_tiles",
        ":listing",
        ":prelude",
        ":split_slabs",
        ":split_tiles",
        "//kernels/compiler",
        "//kernels/dense",
        "//kernels/fused:program",
        "//kernels/specialized",
    ],
)

cuda_library(
    name = "selection_cuda",
    srcs = ["selection_cuda.cu"],
    hdrs = ["selection_loops.h"],
    deps = ["//kernels:launch"],
)

weir_library(
    name = "products",
    srcs = [
        "choice.cc",
        "selection.cc",
    ],
    hdrs = [
        "choice.h",
        "selection.h",
    ],
    deps = [
        ":selection_cuda",
        ":tensor",
        "//kernels:for_each",
        "//kernels:slabs",
        "//kernels/dense:sort",
    ],
)
