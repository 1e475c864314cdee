"""The module extension that does what deps.bzl does for a WORKSPACE."""

load("//:deps.bzl", "weir_dependencies")

def _weir_impl(ctx):
    # The root module comes first.
    chosen = [tag.target for module in ctx.modules for tag in module.tags.abseil]

    # buildifier: disable=canonical-repository
    weir_dependencies(abseil = "@@" + chosen[0].repo_name if chosen else None)

weir = module_extension(
    implementation = _weir_impl,
    tag_classes = {
        "abseil": tag_class(
            doc = "Uses your own Abseil, in place of a prebuilt one.",
            attrs = {"target": attr.label(doc = "Any of its targets.", mandatory = True)},
        ),
    },
)
