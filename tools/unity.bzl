"""Compiles a library's sources several at a time, since their headers cost more than they do."""

load("@weir_env//:cc.bzl", "CcInfo")
load("@weir_env//:settings.bzl", "PREFIX")

# Longer units save little more, and make an edit of one source slower to build.
_MOST_SOURCES = 16

UNITY_ATTRS = {"_unity": attr.label(default = "//tools:unity.py", allow_single_file = True)}

def join_sources(ctx, sources, headers):
    """Runs unity.py, for a rule that has UNITY_ATTRS.

    Args:
      ctx: the rule's context.
      sources: a list of .cc files.
      headers: a list of the headers that they may include.

    Returns:
      A folder of translation units.
    """

    # The suffix is how cc_library knows to compile each file of a folder.
    folder = ctx.actions.declare_directory(ctx.label.name + ".cc")
    ours = [header for header in headers if header.owner.workspace_name == ctx.label.workspace_name]
    args = ctx.actions.args()
    args.add_all([ctx.file._unity, "--most", str(_MOST_SOURCES), "--folder", folder.path])
    args.add_all("--sources", sources)
    args.add_all("--headers", ours)
    ctx.actions.run(
        executable = PREFIX + "/bin/python3",
        arguments = [args],
        inputs = [ctx.file._unity] + sources + ours,
        outputs = [folder],
        mnemonic = "JoinSources",
    )
    return folder

def _units_impl(ctx):
    headers = depset(
        ctx.files.hdrs,
        transitive = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.deps],
    )
    return [DefaultInfo(files = depset([join_sources(ctx, ctx.files.srcs, headers.to_list())]))]

_units = rule(
    implementation = _units_impl,
    attrs = UNITY_ATTRS | {
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = True),
        "srcs": attr.label_list(allow_files = [".cc"]),
    },
)

def joined(name, srcs, hdrs = [], deps = [], testonly = None):
    """Joins a library's .cc files into a few translation units.

    Args:
      name: the library's name.
      srcs: its sources, private headers and objects.
      hdrs: its headers.
      deps: what it uses.
      testonly: whether only tests may use it.

    Returns:
      What the library should have as its `srcs`.
    """
    sources = [src for src in srcs if src.endswith(".cc")]
    if len(sources) < 2:
        return srcs
    _units(
        name = name + "_units",
        testonly = testonly,
        srcs = sources,
        hdrs = hdrs + [src for src in srcs if src.endswith(".h")],
        deps = deps,
        tags = ["manual"],
    )
    return [name + "_units"] + [src for src in srcs if src not in sources]
