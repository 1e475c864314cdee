load("//tools:rules.bzl", "weir_library")

weir_library(
    name = "planner",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:planner_users"],
    deps = [
        "//kernels:kernel",
        "//kernels/dense:small_shapes",
        "//kernels/fused:program",
        "//kernels/solvers:solve_limits",
        "//kernels/sparse:program",
        "//lineage",
    ],
)
