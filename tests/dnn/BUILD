load("//tests:rules.bzl", "weir_test")

weir_test(
    name = "dnn_test",
    deps = [
        "//:dnn",
        "//tests/support:runtime_test",
    ],
)
