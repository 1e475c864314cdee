workspace(name = "weir")

load("//third_party:environment.bzl", "pinned_environment")

local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

pinned_environment(
    name = "env",
    build_file = "//third_party:environment.BUILD",
)
