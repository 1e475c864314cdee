workspace(name = "weir")

load("//:deps.bzl", "weir_dependencies")

local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

weir_dependencies()
