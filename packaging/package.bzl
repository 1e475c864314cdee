"""Makes weir.tar.gz."""

load("@weir_env//:settings.bzl", "ABSEIL_PARTS", "INSTALLED_ABSEIL", "PREFIX")

_OF_PACKAGE = "//packaging:cuda_architectures"
_OF_BUILD = "//tools:cuda_architectures"

def _architectures_impl(settings, _attr):
    return {_OF_BUILD: settings[_OF_PACKAGE]}

_architectures = transition(
    implementation = _architectures_impl,
    inputs = [_OF_PACKAGE],
    outputs = [_OF_BUILD],
)

def _package_impl(ctx):
    archive = ctx.actions.declare_file("weir.tar.gz")
    files = ctx.files.library + ctx.files.srcs
    ctx.actions.run(
        executable = ctx.file._pack,
        arguments = [PREFIX, archive.path] + [file.path for file in files],
        env = {
            "ABSEIL_PARTS": " ".join(ABSEIL_PARTS),
            "INSTALLED_ABSEIL": INSTALLED_ABSEIL,
            "PATH": "/usr/bin:/bin",
        },
        inputs = files,
        outputs = [archive],
        mnemonic = "Pack",
    )
    return [DefaultInfo(files = depset([archive]))]

weir_package = rule(
    implementation = _package_impl,
    doc = "The archive that docs/installing.md describes.",
    attrs = {
        "library": attr.label(cfg = _architectures),
        "srcs": attr.label_list(allow_files = True),
        "_pack": attr.label(default = "//packaging:pack", allow_single_file = True),
    },
)
