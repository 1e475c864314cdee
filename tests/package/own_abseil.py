#!/usr/bin/env python3
"""Makes a Bazel repository with the names of Abseil's targets.

By default they stand for Weir's prebuilt Abseil, so that a build finds its objects in the cache.
"""

import argparse
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("environment", type=Path)
parser.add_argument("folder", type=Path)
parser.add_argument("--installed", type=Path, metavar="PREFIX", help="use the Abseil there instead")
args = parser.parse_args()

prefix, folder = args.installed or args.environment, args.folder
headers = prefix / "include/absl"
folder.mkdir()
(folder / "WORKSPACE").touch()
rule = 'alias(name = "all", actual = "@weir_env//:prebuilt_absl")'
if args.installed:
    (folder / "include").mkdir()
    (folder / "include/absl").symlink_to(headers)
    libraries = [str(path) for path in sorted(prefix.glob("lib/libabsl_*.so"))]
    links = ["-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state"]
    rule = f"""cc_library(name = "all", hdrs = glob(["include/**"]), includes = ["include"],
                          linkopts = {[*links, f"-Wl,-rpath,{prefix}/lib"]})"""
public = 'package(default_visibility = ["//visibility:public"])\n'
(folder / "BUILD").write_text(public + rule)
for package in filter(Path.is_dir, headers.iterdir()):
    names = {package.name, *(header.stem for header in package.glob("*.h"))}
    names |= {"btree"} if package.name == "container" else set()
    (folder / "absl" / package.name).mkdir(parents=True)
    (folder / "absl" / package.name / "BUILD").write_text(
        f'{public}[alias(name = name, actual = "//:all") for name in {sorted(names)}]'
    )
