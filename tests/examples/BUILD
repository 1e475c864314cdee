sh_test(
    name = "examples_test",
    srcs = ["examples_test.py"],
    data = ["//examples:programs"],
    env = {"WEIR_EXAMPLES": "examples"},
    # Its data sets are outside the workspace, so a cached result could be stale.
    tags = ["external"],
)

sh_test(
    name = "server_test",
    srcs = ["server_test.py"],
    data = ["//examples:server"],
    env = {"WEIR_EXAMPLES": "examples"},
)
