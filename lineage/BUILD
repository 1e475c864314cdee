load("//tools:rules.bzl", "weir_library")

package(default_visibility = ["//:lineage_users"])

weir_library(
    name = "key",
    srcs = ["key.cc"],
    hdrs = ["key.h"],
    deps = [
        "//base",
        "@weir_env//:absl",
        "@weir_env//:sodium",
    ],
)

weir_library(
    name = "lineage",
    srcs = glob(
        ["*.cc"],
        exclude = ["key.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["key.h"],
    ),
    deps = [
        ":key",
        "//include:lineage",
        "//memory",
        "@weir_env//:sodium",
    ],
)
