exports_files(["running.py"])

[
    sh_test(
        name = name,
        srcs = [name + ".py"],
        data = [
            "running.py",
            "//examples:programs",
        ],
        env = {
            "WEIR_EXAMPLES": "examples",
            "PYTHONDONTWRITEBYTECODE": "1",
        },
        # Its data sets are outside the workspace, so a cached result could be stale.
        tags = ["external"],
    )
    for name in [
        "algorithms_test",
        "examples_test",
    ]
]

sh_test(
    name = "server_test",
    srcs = ["server_test.py"],
    data = ["//examples:server"],
    env = {"WEIR_EXAMPLES": "examples"},
)
