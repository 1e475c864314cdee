load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools:rules.bzl", "weir_library", "weir_program")

package(default_visibility = [
    "//bench:__pkg__",
    "//tests:__subpackages__",
])

# Each with what it needs besides :cli and :models.
EXAMPLES = {
    "als": [],
    "conjugate_gradients": [],
    "describe": [],
    "embed": [":bert"],
    "features": ["//:dnn"],
    "glm": [],
    "kmeans": [],
    "least_squares": [],
    "logistic": [":training"],
    "nmf": [],
    "out_of_core": [],
    "pagerank": [],
    "pca": [],
    "ridge_cv": [":folds"],
    "ridge_cv_mpi": [
        ":folds",
        "//:distributed",
        "@weir_env//:cudart",
    ],
    "search": [],
    "server": ["@weir_env//:httplib"],
    "stepwise": [],
    "svm": [":training"],
}

weir_library(
    name = "cli",
    srcs = [
        "cli.cc",
        "samples.cc",
    ],
    hdrs = ["cli.h"],
    deps = [
        "//:weir",
        "//io:matrix_market",
        "//io:npy",
        "@weir_env//:json",
    ],
)

cc_library(
    name = "models",
    hdrs = [
        "classifiers.h",
        "conjugate_gradients.h",
        "kmeans.h",
        "ridge.h",
        "stepwise.h",
    ],
    deps = ["//:weir"],
)

weir_library(
    name = "bert",
    srcs = ["bert_checkpoint.cc"],
    hdrs = [
        "bert.h",
        "bert_checkpoint.h",
    ],
    deps = [
        "//:weir",
        "//io:safetensors",
        "@weir_env//:json",
    ],
)

weir_library(
    name = "folds",
    srcs = ["folds.cc"],
    hdrs = ["folds.h"],
    deps = [":cli"],
)

weir_library(
    name = "training",
    srcs = ["training.cc"],
    hdrs = ["training.h"],
    deps = [
        ":cli",
        ":models",
    ],
)

[
    weir_program(
        name = name,
        srcs = [name + ".cc"],
        deps = [
            ":cli",
            ":models",
        ] + deps,
    )
    for name, deps in EXAMPLES.items()
]

filegroup(
    name = "programs",
    srcs = EXAMPLES.keys(),
)
