"""How a test file becomes a test.

A folder's tests are compiled together, in two groups: those that CI also runs under the sanitizers,
and the others. Each test links its group, and runs the cases of its own sources.
"""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools:unity.bzl", "UNITY_ATTRS", "join_sources")
load("//tools/precompiled:rules.bzl", "precompiled")

_MemberInfo = provider("What a test adds to its group.", fields = ["group", "sources"])

def _merged(targets):
    return cc_common.merge_cc_infos(cc_infos = [target[CcInfo] for target in targets])

def _member_impl(ctx):
    return [_MemberInfo(group = ctx.attr.group, sources = ctx.files.sources), _merged(ctx.attr.deps)]

_member = rule(
    implementation = _member_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "group": attr.string(),
        "sources": attr.label_list(allow_files = True),
    },
)

def _group_impl(ctx):
    members = [test for test in ctx.attr.tests if test[_MemberInfo].group == ctx.attr.group]
    files = [file for member in members for file in member[_MemberInfo].sources]
    sources = [file for file in files if file.extension == "cc"]
    headers = depset([file for file in files if file.extension != "cc"])
    uses = cc_common.merge_cc_infos(cc_infos = [
        _merged(members),
        CcInfo(compilation_context = cc_common.create_compilation_context(headers = headers)),
    ])
    units = [join_sources(ctx, sources, uses.compilation_context.headers.to_list())] if sources else []
    return [DefaultInfo(files = depset(units)), uses]

_group = rule(
    implementation = _group_impl,
    attrs = UNITY_ATTRS | {
        "group": attr.string(),
        "tests": attr.label_list(providers = [_MemberInfo]),
    },
)

def test_library(name, copts = [], deps = [], **kwargs):
    """A cc_library that is compiled as tests are.

    Args:
      name: the library's name.
      copts: further options.
      deps: what it uses, besides Abseil and GoogleTest.
      **kwargs: passed to cc_library.
    """
    cc_library(
        name = name,
        testonly = True,
        linkstatic = True,
        alwayslink = True,
        **(precompiled("tests", copts, deps) | kwargs)
    )

def _declare_groups(tests):
    for group in ["concurrent_group", "other_group"]:
        _group(
            name = group + "_units",
            testonly = True,
            group = group,
            tests = [test + "_member" for test in tests],
            tags = ["manual"],
        )
        test_library(name = group, srcs = [group + "_units"], deps = [group + "_units"], tags = ["manual"])
    cc_library(
        name = "folder_tests",
        testonly = True,
        visibility = ["//tests:__pkg__"],
        deps = [test + "_lib" for test in tests],
    )

def weir_test(name, srcs = None, deps = [], tags = [], **kwargs):
    """A test, and the library NAME_lib through which other programs link its cases.

    Every file NAME_test.cc must have the test NAME_test. Such a test is also part of //tests:gpu_tests.

    Args:
      name: the test's name.
      srcs: its sources; NAME.cc by default.
      deps: what they use, besides GoogleTest.
      tags: "concurrent" has CI run it under the sanitizers too.
      **kwargs: passed to cc_test.
    """
    srcs = srcs or [name + ".cc"]
    deps = deps + ["//tests/support:matchers"]
    tests = [file.removesuffix(".cc") for file in native.glob(["*_test.cc"])]
    if not native.existing_rule("folder_tests"):
        _declare_groups(tests)

    group = "concurrent_group" if "concurrent" in tags else "other_group"
    _member(name = name + "_member", testonly = True, group = group, sources = srcs, deps = deps)
    test_library(name = name + "_apart", srcs = srcs, deps = deps, tags = ["manual"])
    native.alias(
        name = name + "_lib",
        testonly = True,
        actual = select({
            "//tests:apart": name + "_apart",
            "//conditions:default": group if name in tests else name + "_apart",
        }),
        visibility = ["//tests:__subpackages__"],
    )
    paths = ",".join([native.package_name() + "/" + src for src in srcs])
    cc_test(
        name = name,
        env = kwargs.pop("env", {}) | {"WEIR_TEST_SOURCES": paths},
        tags = tags,
        deps = [name + "_lib", "//tests/support:main"],
        **kwargs
    )
