"""Precompiled headers, for GCC and for clang-tidy."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "CPP_COMPILE_ACTION_NAME")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load("@weir_env//:cc.bzl", "CcInfo", "cc_common")
load("@weir_env//:settings.bzl", "PREFIX")

LIBRARY_COPTS = [
    "-std=c++20",
    # A fused expression must round exactly as its operators do one by one.
    "-ffp-contract=off",
    # libweir.so exports only what include/weir/ declares.
    "-fvisibility=hidden",
]

# Tests spend their time in the library, and this halves their compile time.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

CLANG_FLAGS = [
    "-std=c++20",
    "-DNDEBUG",
    "--target=x86_64-conda-linux-gnu",
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=" + PREFIX + "/x86_64-conda-linux-gnu/sysroot",
]

def precompiled(name, copts = [], deps = []):
    """The arguments with which a cc_library or cc_binary starts from a precompiled header.

    GCC reads the header's text instead if `copts` make the precompiled form unfit.

    Args:
      name: "library" or "tests".
      copts: the target's own options.
      deps: the target's own dependencies.

    Returns:
      A dictionary of arguments.
    """
    ours, needed = {
        "library": (LIBRARY_COPTS, ["@weir_env//:absl"]),
        "tests": (TEST_COPTS, ["@weir_env//:absl", "@weir_env//:gtest"]),
    }[name]
    return {
        "additional_compiler_inputs": ["//tools/precompiled:" + name],
        "copts": copts + ours + ["-include", "tools/precompiled/%s_prefix.h" % name],
        "deps": deps + [dep for dep in needed if dep not in deps],
    }

def _precompiled_header_impl(ctx):
    header = ctx.actions.declare_file(ctx.label.name + "_prefix.h")
    compiled = ctx.actions.declare_file(header.basename + ".gch")
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps],
    )
    options = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts
    action = {"action_name": CPP_COMPILE_ACTION_NAME, "feature_configuration": features}
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        source_file = header.path,
        output_file = compiled.path,
        user_compile_flags = options + ["-x", "c++-header"],
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
        preprocessor_defines = context.defines,
        use_pic = True,
    )
    ctx.actions.run_shell(
        command = 'cat "$@" >' + header.path,
        arguments = [src.path for src in ctx.files.srcs],
        inputs = ctx.files.srcs,
        outputs = [header],
    )
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        inputs = depset([header], transitive = [context.headers, toolchain.all_files]),
        outputs = [compiled],
        mnemonic = "PrecompileHeader",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([header, compiled]))]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    doc = "Joins `srcs` into NAME_prefix.h, and compiles that as the toolchain would a source.",
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "srcs": attr.label_list(allow_files = [".h"]),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def tidy_header(name, srcs, **kwargs):
    """Precompiles `srcs` for clang-tidy.

    Clang records where it read each header. These come from a pipe and from the environment, so
    that every checkout can use the result.

    Args:
      name: the target's name.
      srcs: headers that include only those of other libraries.
      **kwargs: passed to genrule.
    """
    clang = [PREFIX + "/bin/clang++-22", "-isystem", PREFIX + "/include"] + CLANG_FLAGS
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".pch"],
        cmd = "cat $(SRCS) | %s -fpch-instantiate-templates -Xclang -fno-pch-timestamp -x c++-header - -o $@" % " ".join(clang),
        **kwargs
    )
