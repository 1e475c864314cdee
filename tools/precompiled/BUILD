load(":rules.bzl", "LIBRARY_COPTS", "TEST_COPTS", "precompiled_header", "tidy_header")

package(default_visibility = ["//visibility:public"])

[
    (
        precompiled_header(
            name = name,
            srcs = srcs,
            copts = copts,
            tags = ["manual"],
            deps = deps,
        ),
        tidy_header(
            name = name + "_for_tidy",
            srcs = srcs,
            tags = ["manual"],
        ),
    )
    for name, srcs, copts, deps in [
        (
            "library",
            ["library.h"],
            LIBRARY_COPTS,
            ["@weir_env//:absl"],
        ),
        (
            "tests",
            [
                "library.h",
                "tests.h",
            ],
            TEST_COPTS,
            [
                "@weir_env//:absl",
                "@weir_env//:gtest",
            ],
        ),
    ]
]
