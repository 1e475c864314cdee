"""clang-tidy as a build action for each library, so that only what changed is checked again."""

load("@weir_env//:cc.bzl", "CcInfo")
load("@weir_env//:settings.bzl", "PREFIX")
load("//tools/precompiled:rules.bzl", "CLANG_FLAGS")

# Checks a source, or each unit in a folder from unity.py. awk turns a place in a unit back into the
# place in its source.
_COMMAND = """
report="$1"
status=0
for unit in $(find -L "$2" -type f); do
  %s/bin/clang-tidy --quiet --config-file=.clang-tidy "$unit" -- "${@:3}" >"$report" 2>&1 && continue
  status=1
  awk -F: -v OFS=: -v unit="$unit" '
    NR == FNR {
      if (split($0, words, /"/) == 3 && words[1] == "#line 1 ") { file = words[2]; start = FNR }
      if (start) place[FNR] = file ":" (FNR - start)
      next
    }
    index($1, unit) && $2 in place { sub(/^[^:]*:[^:]*/, place[$2]) }
    { print }' "$unit" "$report"
done
exit "$status"
""" % PREFIX

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    is_test = any([path.endswith("gtest_include") for path in context.system_includes.to_list()])
    header = ctx.file._tests_header if is_test else ctx.file._library_header
    reports = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not (source.is_source or source.is_directory):
            continue
        reports.append(ctx.actions.declare_file("%s.%s.tidy" % (ctx.label.name, source.basename)))
        args = ctx.actions.args()
        args.add_all([reports[-1], source.path, "-include-pch", header] + CLANG_FLAGS)
        args.add_all(context.local_defines, format_each = "-D%s")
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
            inputs = depset([source, header, ctx.file._config], transitive = [context.headers]),
            outputs = [reports[-1]],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
        )
    return [OutputGroupInfo(tidy = reports)]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_library_header": attr.label(default = "//tools/precompiled:library_for_tidy", allow_single_file = True),
        "_tests_header": attr.label(default = "//tools/precompiled:tests_for_tidy", allow_single_file = True),
    },
)
