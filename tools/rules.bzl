"""Build rules for Weir's libraries, for CUDA sources and for headers that NVRTC needs as text."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("@weir_env//:cc.bzl", "CcInfo", "cc_common")
load("@weir_env//:settings.bzl", "PREFIX")
load("//tools/precompiled:rules.bzl", "precompiled")
load(":unity.bzl", "joined")

# None of these changes a result. They let a CPU kernel's loops become vector code.
VECTOR_COPTS = [
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fvect-cost-model=dynamic",
]

_ArchitecturesInfo = provider("What nvcc compiles for.", fields = ["names"])

def _architectures_impl(ctx):
    return [_ArchitecturesInfo(names = ctx.build_setting_value)]

architectures_flag = rule(
    implementation = _architectures_impl,
    build_setting = config.string_list(flag = True),
)

def weir_library(name, srcs = [], hdrs = [], copts = [], deps = [], **kwargs):
    """A cc_library with the options that Weir needs, whichever workspace builds it.

    Args:
      name: the library's name.
      srcs: its sources, which are compiled several at a time, and its private headers.
      hdrs: its headers.
      copts: further options.
      deps: what it uses.
      **kwargs: passed to cc_library.
    """
    compiles = any([src.endswith(".cc") for src in srcs])
    cc_library(
        name = name,
        srcs = joined(name, srcs, hdrs, deps, kwargs.get("testonly")),
        hdrs = hdrs,
        linkstatic = True,
        alwayslink = True,
        **(kwargs | (precompiled("library", copts, deps) if compiles else {"deps": deps}))
    )

def weir_program(name, srcs, deps = [], **kwargs):
    """A cc_binary whose sources are compiled as those of a weir_library.

    Args:
      name: the program's name.
      srcs: its sources.
      deps: what it uses.
      **kwargs: `testonly` or `tags`.
    """
    weir_library(name = name + "_main", srcs = srcs, deps = deps, **kwargs)
    cc_binary(name = name, deps = [name + "_main"], **kwargs)

def _cuda_object_impl(ctx):
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    args = ctx.actions.args()
    args.add_all(["-ccbin", PREFIX + "/bin/g++", "-std=c++20", "-O2", "-DNDEBUG", "--fmad=false"])
    args.add_all(["-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wextra", "-Werror=all-warnings"])
    args.add("-Xfatbin=-compress-all")
    for name in ctx.attr._architectures[_ArchitecturesInfo].names:
        args.add("-gencode=arch=%s,code=%s" % (name.replace("sm_", "compute_"), name))
    args.add_all(context.system_includes, before_each = "-isystem")
    args.add_all(["-I" + (ctx.label.workspace_root or "."), "-c", ctx.file.src, "-o", output])
    ctx.actions.run(
        executable = PREFIX + "/bin/nvcc",
        arguments = [args],
        env = {"PATH": PREFIX + "/bin:/usr/bin:/bin"},
        inputs = depset([ctx.file.src] + ctx.files.hdrs, transitive = [context.headers]),
        outputs = [output],
        mnemonic = "CudaCompile",
    )
    return [DefaultInfo(files = depset([output]))]

_cuda_object = rule(
    implementation = _cuda_object_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = True),
        "src": attr.label(allow_single_file = [".cu"]),
        "_architectures": attr.label(default = "//tools:cuda_architectures"),
    },
)

def cuda_library(name, srcs, hdrs = [], deps = [], **kwargs):
    """A cc_library whose sources are compiled by nvcc.

    Args:
      name: the library's name.
      srcs: .cu files.
      hdrs: the headers that declare their host functions, and any .cuh files.
      deps: libraries whose headers the sources include.
      **kwargs: passed to cc_library.
    """
    objects = []
    for src in srcs:
        objects.append(name + "_" + src.removesuffix(".cu").replace("/", "_"))
        _cuda_object(name = objects[-1], src = src, hdrs = hdrs, deps = deps)
    weir_library(name = name, srcs = objects, hdrs = hdrs, deps = deps + ["@weir_env//:cudart"], **kwargs)

def embedded_text(name, srcs):
    """Makes NAME.inc, a C++ string literal with the text of `srcs` less their project includes.

    Args:
      name: the library's name.
      srcs: the files to join, in order.
    """
    native.genrule(
        name = name + "_inc",
        srcs = srcs,
        outs = [name + ".inc"],
        cmd = "(echo 'R\"text('; grep -hv '^#include \"' $(SRCS); echo ')text\"') > $@",
    )
    cc_library(name = name, textual_hdrs = [name + ".inc"])
