load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tests:rules.bzl", "weir_test")

TESTS = [
    "basic",
    "cellwise",
    "data",
    "factorization",
    "indexing",
    "random",
    "reduction",
    "reverse",
    "scan",
    "solve",
    "solve_sides",
    "sorting",
]

MORE_DEPS = {"solve": ["//kernels/solvers:solve_limits"]}

[
    weir_test(
        name = name + "_test",
        deps = ["//tests/support:runtime_test"] + MORE_DEPS.get(name, []),
    )
    for name in TESTS
]

cc_library(
    name = "libs",
    testonly = True,
    visibility = ["//tests:__subpackages__"],
    deps = [name + "_test_lib" for name in TESTS],
)
