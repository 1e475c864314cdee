#!/usr/bin/env python3
"""Makes a Bazel repository, and module, with the names of Abseil's targets.

They stand for Weir's prebuilt Abseil, so that a build finds its objects in the cache.
"""

import argparse
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("environment", type=Path)
parser.add_argument("folder", type=Path)
args = parser.parse_args()

folder = args.folder
folder.mkdir()
(folder / "WORKSPACE").touch()
(folder / "MODULE.bazel").write_text("""module(name = "abseil-cpp")
bazel_dep(name = "weir")
use_repo(use_extension("@weir//:extensions.bzl", "weir"), "weir_env")
""")
public = 'package(default_visibility = ["//visibility:public"])\n'
(folder / "BUILD").write_text(public + 'alias(name = "all", actual = "@weir_env//:prebuilt_absl")')
for package in filter(Path.is_dir, (args.environment / "include/absl").iterdir()):
    names = {package.name, *(header.stem for header in package.glob("*.h"))}
    names |= {"btree"} if package.name == "container" else set()
    (folder / "absl" / package.name).mkdir(parents=True)
    (folder / "absl" / package.name / "BUILD").write_text(
        f'{public}[alias(name = name, actual = "//:all") for name in {sorted(names)}]'
    )
