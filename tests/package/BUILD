load("@rules_cc//cc:defs.bzl", "cc_library")

# The scripts here compile these against the package. As targets they are linted.
cc_library(
    name = "programs",
    testonly = True,
    srcs = glob(["*.cc"]),
    linkstatic = True,
    deps = [
        "//:distributed",
        "//:weir",
    ],
)
