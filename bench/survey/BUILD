load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools:rules.bzl", "weir_library")

package(default_visibility = ["//tests/survey:__pkg__"])

weir_library(
    name = "library",
    srcs = [
        "library.cc",
        "operators.cc",
        "operators.h",
    ],
    deps = ["//:weir"],
)

cc_binary(
    name = "libsurvey.so",
    linkshared = True,
    deps = [":library"],
)

filegroup(
    name = "scripts",
    srcs = glob(["*.py"]),
)

sh_binary(
    name = "survey",
    srcs = ["survey.py"],
    data = [
        ":libsurvey.so",
        ":scripts",
    ],
    env = {
        "PYTHONDONTWRITEBYTECODE": "1",
        "WEIR_SURVEY": "$(location :libsurvey.so)",
    },
)
