load("@rules_cc//cc:defs.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        "@env//:absl",
        "@env//:gtest",
    ],
)

cc_library(
    name = "matchers",
    hdrs = ["matchers.h"],
    deps = [
        "@env//:absl",
        "@env//:gtest",
    ],
)

cc_library(
    name = "runtime_test",
    srcs = ["runtime_test.cc"],
    hdrs = ["runtime_test.h"],
    deps = [
        ":matchers",
        "//device/checked",
        "//runtime",
    ],
)
