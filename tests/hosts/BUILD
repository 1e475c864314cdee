load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tests:rules.bzl", "weir_test")

# By cuDNN's version, and that of the CUDA which it is for.
FAKES = {
    "cudnn_%d_%d.so" % versions: versions
    for versions in [
        (91200, 13000),
        (91100, 13000),
        (91400, 12090),
    ]
}

[
    cc_binary(
        name = name,
        testonly = True,
        srcs = ["fake_cudnn.cc"],
        linkshared = True,
        local_defines = [
            "OWN_VERSION=%d" % own,
            "CUDA_VERSION=%d" % cuda,
        ],
    )
    for name, (own, cuda) in FAKES.items()
]

weir_test(
    name = "libraries_test",
    data = FAKES.keys(),
    deps = [
        "//kernels/compiler",
        "//kernels/dnn",
    ],
)

weir_test(
    name = "resources_test",
    deps = [
        "//tests/io:scratch_file",
        "//tests/support:runtime_test",
        "@weir_env//:openblas",
    ],
)
