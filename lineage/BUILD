load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:lineage_users"])

cc_library(
    name = "key",
    srcs = ["key.cc"],
    hdrs = ["key.h"],
    deps = [
        "@env//:absl",
        "@env//:sodium",
    ],
)

cc_library(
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
    ],
)
