"""The one macro that a WORKSPACE calls in order to use Weir."""

load("//third_party:environment.bzl", "pinned_environment")

def weir_dependencies(abseil = None):
    """Declares @weir_env, with CUDA and the libraries that Weir needs.

    Args:
      abseil: your own Abseil repository, such as "@com_google_absl". By default, a prebuilt one.
    """
    pinned_environment(name = "weir_env", abseil = abseil or "")
