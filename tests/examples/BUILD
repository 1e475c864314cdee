exports_files(["running.py"])

[
    sh_test(
        name = name,
        srcs = [name + ".py"],
        data = [
            "running.py",
            "//examples:programs",
        ],
        env = {
            "WEIR_EXAMPLES": "examples",
            "PYTHONDONTWRITEBYTECODE": "1",
        },
        # Its data sets are outside the workspace, so a cached result could be stale.
        tags = ["external"],
    )
    for name in [
        "algorithms_test",
        "examples_test",
    ]
]

sh_test(
    name = "server_test",
    srcs = ["server_test.py"],
    data = ["//examples:server"],
    env = {"WEIR_EXAMPLES": "examples"},
)

sh_test(
    name = "embed_test",
    srcs = ["embed_test.py"],
    data = [
        "running.py",
        "//examples:embed",
        "//tools:model_download",
    ],
    env = {
        "WEIR_DOWNLOAD_MODEL": "tools/download_model",
        "WEIR_EXAMPLES": "examples",
        "PYTHONDONTWRITEBYTECODE": "1",
    },
    # Where the downloads are kept, and how they are reached.
    env_inherit = [
        "CONDA_SSL_VERIFY",
        "CURL_CA_BUNDLE",
        "HF_ENDPOINT",
        "HF_HOME",
        "HF_HUB_CACHE",
        "HF_HUB_DISABLE_XET",
        "HF_HUB_DOWNLOAD_TIMEOUT",
        "HF_HUB_ETAG_TIMEOUT",
        "HF_HUB_OFFLINE",
        "HOME",
        "HTTPS_PROXY",
        "MAMBA_ROOT_PREFIX",
        "REQUESTS_CA_BUNDLE",
        "SSL_CERT_DIR",
        "SSL_CERT_FILE",
        "WEIR_MODEL",
        "XDG_CACHE_HOME",
        "https_proxy",
    ],
    tags = [
        "external",
        "requires-network",
    ],
)
