load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "planner",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:planner_users"],
    deps = [
        "//kernels:kernel",
        "//kernels/fused:program",
        "//kernels/sparse:program",
        "//lineage",
    ],
)
