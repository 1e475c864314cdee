"""clang-tidy as a build action for each source, so that only what changed is checked again."""

load("@weir_env//:settings.bzl", "PREFIX")

_FLAGS = [
    "-std=c++20",
    "-DNDEBUG",
    "--target=x86_64-conda-linux-gnu",
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=" + PREFIX + "/x86_64-conda-linux-gnu/sysroot",
]

_COMMAND = """
report="$1"
shift
%s/bin/clang-tidy --quiet "$@" >"$report" 2>&1 || { cat "$report"; exit 1; }
""" % PREFIX

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    reports = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not source.is_source:
            continue
        reports.append(ctx.actions.declare_file("%s.%s.tidy" % (ctx.label.name, source.basename)))
        args = ctx.actions.args()
        args.add_all([reports[-1], source, "--"] + _FLAGS)
        args.add_all(context.quote_includes, before_each = "-iquote")

        # Weir's public headers are checked too, which system headers are not.
        args.add_all(["-Iinclude"])
        args.add_all(
            [path for path in context.system_includes.to_list() if "external/" in path],
            before_each = "-isystem",
        )
        ctx.actions.run_shell(
            command = _COMMAND,
            arguments = [args],
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [reports[-1]],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
    return [OutputGroupInfo(tidy = reports)]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)
