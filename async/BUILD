load("//tools:rules.bzl", "weir_library")

package(default_visibility = ["//:async_users"])

weir_library(
    name = "async",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    deps = [
        "//base",
        "//include:async",
        "@weir_env//:tbb",
    ],
)
