load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools:rules.bzl", "cuda_library")

cc_library(
    name = "harness",
    srcs = ["harness.cc"],
    hdrs = [
        "formulas.h",
        "harness.h",
        "small_model.h",
    ],
    deps = [
        "//:weir",
        "@env//:benchmark",
        "@env//:nvtx",
    ],
)

cuda_library(
    name = "by_hand",
    srcs = ["by_hand.cu"],
    hdrs = [
        "by_hand.h",
        "cuda_calls.h",
    ],
)

BENCHMARKS = {
    "dispatch": [":by_hand"],
    "first_call": [],
    "fused": [],
    "matmul": [
        ":by_hand",
        "@env//:cublas",
    ],
    "ridge_cv": [
        "//examples:models",
        "@env//:openblas",
    ],
    "loops": [],
    "serve": [],
    "serve_small": [
        ":by_hand",
        "@env//:cublas",
    ],
    "sparse": [
        ":by_hand",
        "//examples:models",
        "@env//:cublas",
        "@env//:cudart",
        "@env//:cusparse",
    ],
    "stepwise": ["//examples:models"],
    "sweep": [],
    "tiers": ["@env//:cudart"],
    "under_load": [],
}

[
    (
        cc_library(
            name = name + "_lib",
            srcs = [name + ".cc"],
            linkstatic = True,
            deps = [":harness"] + deps,
            alwayslink = True,
        ),
        cc_binary(
            name = name,
            deps = [name + "_lib"],
        ),
    )
    for name, deps in BENCHMARKS.items()
]

cc_binary(
    name = "all_benchmarks",
    deps = [name + "_lib" for name in BENCHMARKS],
)
