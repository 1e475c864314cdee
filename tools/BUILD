load(":rules.bzl", "architectures_flag")

exports_files([
    "samples.py",
    "unity.py",
])

# Other cards from compute capability 7.5 on compile the PTX when they first load it.
architectures_flag(
    name = "cuda_architectures",
    build_setting_default = [
        "compute_75",
        "sm_80",
        "sm_90",
    ],
    visibility = ["//visibility:public"],
)

filegroup(
    name = "model_download",
    srcs = [
        "create_env",
        "download_model",
        "hub_client.yml",
    ],
    visibility = ["//tests/examples:__pkg__"],
)
