load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tests:rules.bzl", "weir_test")

cc_library(
    name = "holdups",
    testonly = True,
    hdrs = ["holdups.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/runtime:squares",
        "//tests/support:tasks",
        "//tests/support:thread_shortage",
    ],
)

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = [":holdups"],
    )
    for name in [
        "admission_test",
        "controls_test",
        "ownership_test",
        "replay_test",
        "soak_test",
        "tenant_test",
        "waiting_test",
    ]
]

weir_test(
    name = "interop_test",
    deps = [":holdups"],
)

weir_test(
    name = "loading_test",
    deps = [
        "//kernels/loading",
        "//tests/support:tasks",
    ],
)

weir_test(
    name = "reports_test",
    deps = [
        ":holdups",
        "@weir_env//:json",
    ],
)

cc_binary(
    name = "lifetimes",
    testonly = True,
    srcs = ["lifetimes.cc"],
    deps = [
        "//:weir",
        "//tests/support:signals_cuda",
    ],
)

sh_test(
    name = "lifetimes_test",
    srcs = ["lifetimes_test.py"],
    data = [":lifetimes"],
    env = {"WEIR_LIFETIMES": "$(location :lifetimes)"},
)

weir_test(
    name = "encoder_test",
    deps = [
        "//examples:bert",
        "//tests/support:runtime_test",
    ],
)
