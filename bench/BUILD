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
        "@weir_env//:benchmark",
        "@weir_env//:nvtx",
    ],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = ["@weir_env//:benchmark"],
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
    "algorithms": ["//examples:models"],
    "conv": ["//:dnn"],
    "devices": [],
    "dispatch": [":by_hand"],
    "first_call": [],
    "fused": [],
    "matmul": [
        ":by_hand",
        "@weir_env//:cublas",
    ],
    "ridge_cv": [
        "//examples:models",
        "@weir_env//:openblas",
    ],
    "loops": [],
    "serve": [],
    "serve_small": [
        ":by_hand",
        "@weir_env//:cublas",
    ],
    "sparse": [
        ":by_hand",
        "//examples:models",
        "@weir_env//:cublas",
        "@weir_env//:cudart",
        "@weir_env//:cusparse",
    ],
    "stepwise": ["//examples:models"],
    "sweep": [],
    "tiers": ["@weir_env//:cudart"],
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
            deps = [
                name + "_lib",
                ":main",
            ],
        ),
    )
    for name, deps in BENCHMARKS.items()
]

cc_binary(
    name = "all_benchmarks",
    deps = [name + "_lib" for name in BENCHMARKS] + [":main"],
)

cc_binary(
    name = "modelled_devices",
    testonly = True,
    srcs = ["modelled_devices.cc"],
    deps = [
        ":harness",
        ":main",
        "//device/checked",
        "//runtime",
    ],
)

cc_binary(
    name = "ranks",
    srcs = ["ranks.cc"],
    deps = [
        ":harness",
        "//:distributed",
    ],
)
