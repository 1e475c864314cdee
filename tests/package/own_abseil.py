#!/usr/bin/env python3
"""Usage: own_abseil.py PREFIX FOLDER

Makes a Bazel repository with the names of Abseil's targets, over the Abseil installed in PREFIX.
"""

import sys
from pathlib import Path

prefix, folder = map(Path, sys.argv[1:])
headers = prefix / "include/absl"
folder.mkdir()
(folder / "WORKSPACE").touch()
(folder / "include").mkdir()
(folder / "include/absl").symlink_to(headers)
libraries = [str(path) for path in sorted(prefix.glob("lib/libabsl_*.so"))]
links = ["-Wl,--push-state,--as-needed", *libraries, "-Wl,--pop-state", f"-Wl,-rpath,{prefix}/lib"]
(folder / "BUILD").write_text(
    f"""cc_library(name = "all", hdrs = glob(["include/**"]), includes = ["include"],
                   linkopts = {links}, visibility = ["//visibility:public"])"""
)
for package in filter(Path.is_dir, headers.iterdir()):
    names = {package.name, *(header.stem for header in package.glob("*.h"))}
    names |= {"btree"} if package.name == "container" else set()
    (folder / "absl" / package.name).mkdir(parents=True)
    (folder / "absl" / package.name / "BUILD").write_text(
        'package(default_visibility = ["//visibility:public"])\n'
        f'[alias(name = name, actual = "//:all") for name in {sorted(names)}]'
    )
