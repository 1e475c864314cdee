exports_files(["tutorial.md"])

filegroup(
    name = "with_fragments",
    srcs = glob(
        ["*.md"],
        exclude = ["tutorial.md"],
    ),
    visibility = ["//tests/docs:__pkg__"],
)
