load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "block_pool_test",
    deps = [
        "//device/cpu",
        "//memory",
    ],
)

weir_test(
    name = "executable_test",
    deps = [
        "//device/cpu",
        "//runtime/executable",
        "//tests/support:runtime_test",
    ],
)

weir_test(
    name = "property_test",
    tags = ["concurrent"],
    deps = [
        "//tests/support:random_graph",
        "//tests/support:tasks",
        "//tests/support:thread_shortage",
    ],
)

[
    weir_test(
        name = name,
        tags = ["concurrent"],
        deps = [
            ":squares",
            "//examples:models",
            "//tests/support:random_graph",
            "//tests/support:tasks",
        ],
    )
    for name in [
        "lease_test",
        "lifecycle_test",
        "memory_test",
        "panels_test",
        "reuse_test",
        "task_test",
        "tiers_test",
    ]
]

cc_library(
    name = "squares",
    testonly = True,
    hdrs = ["squares.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support:runtime_test"],
)
