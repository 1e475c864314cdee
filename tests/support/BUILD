load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tests:rules.bzl", "test_library")
load("//tools:rules.bzl", "cuda_library", "weir_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

test_library(
    name = "main",
    srcs = [
        "main.cc",
        "status_release.cc",
    ],
    linkopts = ["-pthread"],
)

cc_library(
    name = "matchers",
    hdrs = ["matchers.h"],
    deps = [
        "@weir_env//:absl",
        "@weir_env//:gtest",
    ],
)

weir_library(
    name = "runtime_test",
    srcs = ["runtime_test.cc"],
    hdrs = ["runtime_test.h"],
    deps = [
        ":matchers",
        "//base",
        "//device/checked",
        "//runtime",
    ],
)

weir_library(
    name = "random_graph",
    srcs = [
        "random_graph.cc",
        "reference.cc",
    ],
    hdrs = [
        "random_graph.h",
        "reference.h",
    ],
    deps = [
        ":runtime_test",
        "@weir_env//:cudart",
    ],
)

cuda_library(
    name = "signals_cuda",
    srcs = ["signals_cuda.cu"],
    hdrs = ["signals_cuda.h"],
)

test_library(
    name = "tasks",
    srcs = ["tasks.cc"],
    hdrs = [
        "stream_holder.h",
        "tasks.h",
    ],
    deps = [
        ":runtime_test",
        ":signals_cuda",
    ],
)

test_library(
    name = "thread_shortage",
    srcs = ["thread_shortage.cc"],
    hdrs = ["thread_shortage.h"],
    linkopts = ["-ldl"],
)
