"""How a test file becomes a test."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def weir_test(name, srcs = None, deps = [], tags = [], **kwargs):
    """A test, and the library NAME_lib through which the GPU bundle links it with others.

    Args:
      name: the test's name.
      srcs: its sources; NAME.cc by default.
      deps: what they use, besides GoogleTest.
      tags: "concurrent" has CI run it under the sanitizers too.
      **kwargs: passed to cc_test.
    """
    cc_library(
        name = name + "_lib",
        testonly = True,
        srcs = srcs or [name + ".cc"],
        # Tests spend their time in the library, and this halves their compile time.
        copts = ["-O0", "-U_FORTIFY_SOURCE"],
        linkstatic = True,
        visibility = ["//tests:__subpackages__"],
        deps = deps + ["//tests/support:matchers"],
        alwayslink = True,
    )
    cc_test(name = name, tags = tags, deps = [name + "_lib", "//tests/support:main"], **kwargs)
