load("//tools:rules.bzl", "weir_library")

# Each room may be used by the rooms that follow it, by the facade here, and by tests.
ROOMS = [
    "stats",
    "jobs",
    "executable",
    "actor",
    "submit",
    "batching",
    "interop",
    "tables",
]

[
    package_group(
        name = room + "_users",
        packages = ["//runtime/" + user for user in ROOMS[index:]] + [
            "//runtime",
            "//tests/...",
        ],
    )
    for index, room in enumerate(ROOMS)
]

weir_library(
    name = "tuning",
    hdrs = ["tuning.h"],
    visibility = [":stats_users"],
)

weir_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = [
        "factory.h",
        "runtime_impl.h",
    ],
    visibility = [
        "//:runtime_users",
        "//bench:__pkg__",
    ],
    deps = [
        ":tuning",
        "//base:at_exit",
        "//device/cpu",
        "//device/cuda",
        "//include:runtime",
        "//kernels:cpu_threads",
        "//kernels/loading",
        "//runtime/batching",
        "//runtime/interop",
        "//runtime/submit",
        "//runtime/tables",
    ],
)

weir_library(
    name = "weir",
    visibility = ["//:__pkg__"],
    deps = [":runtime"],
)
