load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_test")
load("//tests:rules.bzl", "weir_test")

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = ["//tests/serving:holdups"],
    )
    for name in [
        "crossing_test",
        "placement_test",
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

cc_binary(
    name = "collectives",
    testonly = True,
    srcs = ["collectives.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = [
        "//:distributed",
        "//tests/serving:holdups",
    ],
)

sh_test(
    name = "mpi_test",
    srcs = ["mpi_test.py"],
    data = [
        ":collectives",
        "//examples:ridge_cv_mpi",
        "//tests/examples:running.py",
    ],
    env = {
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": "tests/examples",
        "WEIR_COLLECTIVES": "$(location :collectives)",
        "WEIR_EXAMPLES": "examples",
    },
    # Its data sets are outside the workspace, so a cached result could be stale.
    tags = ["external"],
)
