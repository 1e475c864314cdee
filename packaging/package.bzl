"""Makes weir.tar.gz."""

load("@weir_env//:settings.bzl", "PREFIX")

def weir_package(name):
    """The archive that docs/installing.md describes.

    Args:
      name: the target's name.
    """
    native.genrule(
        name = name,
        srcs = ["//packaging:libweir.so", "//packaging:files", "//include:headers", "//:LICENSE"],
        outs = ["weir.tar.gz"],
        tools = ["//packaging:pack"],
        cmd = "$(location //packaging:pack) %s $@ $(SRCS)" % PREFIX,
        visibility = ["//tests:__subpackages__"],
    )
