load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("@weir_env//:settings.bzl", "PREFIX")
load("//tools:rules.bzl", "cuda_library")

# A page's samples are either one whole program, which is run, or fragments, which are compiled.
PROGRAMS = {
    "readme": "//:README.md",
    "tutorial": "//docs:tutorial.md",
}

EXTRACTS = [
    ("fragments.cc", "--wrap cpp", "//docs:with_fragments"),
    ("kernels.cu", "--wrap cuda", "//docs:with_fragments"),
] + [
    (
        name + suffix,
        "--join " + language,
        page,
    )
    for name, page in PROGRAMS.items()
    for suffix, language in [
        (".cc", "cpp"),
        (".txt", "text"),
    ]
]

[
    genrule(
        name = "extract_" + file,
        srcs = [pages],
        outs = [file],
        cmd = "%s/bin/python3 $(location //tools:samples.py) %s $(SRCS) >$@" % (PREFIX, flags),
        tools = ["//tools:samples.py"],
    )
    for file, flags, pages in EXTRACTS
]

cc_library(
    name = "context",
    hdrs = ["context.h"],
    deps = [
        "//:distributed",
        "//:dnn",
        "//:weir",
        "//io:matrix_market",
        "//io:npy",
        "//io:safetensors",
        "@weir_env//:cudart",
        "@weir_env//:dlpack",
    ],
)

cc_library(
    name = "fragments",
    srcs = ["fragments.cc"],
    copts = ["-Wno-unused"],
    linkstatic = True,
    deps = [":context"],
)

cuda_library(
    name = "kernels",
    srcs = ["kernels.cu"],
    deps = [":context"],
)

[
    (
        cc_binary(
            name = name,
            srcs = [name + ".cc"],
            deps = ["//:weir"],
        ),
        sh_test(
            name = name + "_test",
            srcs = ["prints"],
            args = [
                "$(location %s.txt)" % name,
                "$(location %s)" % name,
            ],
            data = [
                name,
                name + ".txt",
            ],
        ),
    )
    for name in PROGRAMS
]
