load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("//tests:rules.bzl", "test_library", "weir_test")

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = ["//tests/serving:holdups"],
    )
    for name in [
        "crossing_test",
        "placement_test",
        "shards_test",
    ]
]

cc_test(
    name = "operators_on_two_devices_test",
    args = [
        "--logical_devices=2",
        "--gtest_filter=*Checked*",
    ],
    deps = [
        "//tests/ops:libs",
        "//tests/support:main",
    ],
)

test_library(
    name = "ranks_main",
    srcs = ["ranks_main.cc"],
    deps = ["@weir_env//:mpi"],
)

cc_binary(
    name = "collectives",
    testonly = True,
    srcs = ["collectives.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        ":ranks_main",
        "//:distributed",
        "//tests/serving:holdups",
    ],
)

# Its definitions take the place of some of MPI's, NCCL's and CUDA's, so it never uses a GPU.
test_library(
    name = "rank_failures_lib",
    srcs = [
        "fake_nccl.cc",
        "fake_nccl.h",
        "faulty_mpi.cc",
        "faulty_mpi.h",
        "mpi_failures.cc",
        "nccl_failures.cc",
        "ranks_test.h",
    ],
    deps = [
        ":ranks_main",
        "//distributed",
        "//tests/support:runtime_test",
    ],
)

cc_binary(
    name = "rank_failures",
    testonly = True,
    deps = [":rank_failures_lib"],
)

sh_test(
    name = "mpi_test",
    srcs = ["mpi_test.py"],
    data = [
        ":collectives",
        ":rank_failures",
        "//examples:ridge_cv_mpi",
        "//tests/examples:running.py",
    ],
    env = {
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": "tests/examples",
        "WEIR_COLLECTIVES": "$(location :collectives)",
        "WEIR_EXAMPLES": "examples",
        "WEIR_RANK_FAILURES": "$(location :rank_failures)",
    },
    # Its data sets are outside the workspace, so a cached result could be stale.
    tags = ["external"],
)
