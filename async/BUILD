load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:async_users"])

cc_library(
    name = "async",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    deps = [
        "//base",
        "//include:async",
        "@env//:tbb",
    ],
)
