load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "cuda_library", "weir_library", "weir_program")

weir_library(
    name = "harness",
    srcs = ["harness.cc"],
    hdrs = [
        "clients.h",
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
    "algebra": [],
    "algorithms": ["//examples:models"],
    "attention": [],
    "bags": [],
    "conv": ["//:dnn"],
    "data": [],
    "devices": [],
    "dispatch": [":by_hand"],
    "encoder": [
        "//examples:bert",
        "@weir_env//:openblas",
    ],
    "first_call": [],
    "fused": [],
    "matmul": [
        ":by_hand",
        "@weir_env//:cublas",
    ],
    "ranker": [],
    "ridge_cv": [
        "//examples:models",
        "@weir_env//:openblas",
    ],
    "loops": [],
    "search": ["//examples:models"],
    "search_live": [],
    "search_serve": [],
    "serve": [],
    "graphs": [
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

weir_program(
    name = "all_benchmarks",
    srcs = [name + ".cc" for name in BENCHMARKS],
    deps = depset([dep for deps in BENCHMARKS.values() for dep in deps]).to_list() + [
        ":harness",
        ":main",
    ],
)

# Built only on request, since :all_benchmarks has the same code.
[
    weir_program(
        name = name,
        srcs = [name + ".cc"],
        tags = ["manual"],
        deps = deps + [
            ":harness",
            ":main",
        ],
    )
    for name, deps in BENCHMARKS.items()
]

weir_program(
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

weir_program(
    name = "ranks",
    srcs = ["ranks.cc"],
    deps = [
        ":harness",
        "//:distributed",
    ],
)
