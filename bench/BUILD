load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "harness",
    srcs = ["harness.cc"],
    hdrs = [
        "formulas.h",
        "harness.h",
    ],
    deps = [
        "//:weir",
        "@env//:benchmark",
        "@env//:nvtx",
    ],
)

BENCHMARKS = {
    "first_call": [],
    "fused": [],
    "matmul": ["@env//:cublas"],
    "ridge_cv": [
        "//examples:models",
        "@env//:openblas",
    ],
    "loops": [],
    "serve": [],
    "sparse": [
        "//examples:models",
        "@env//:cublas",
        "@env//:cudart",
        "@env//:cusparse",
    ],
    "stepwise": ["//examples:models"],
    "sweep": [],
    "tiers": ["@env//:cudart"],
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
