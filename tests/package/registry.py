#!/usr/bin/env python3
"""Usage: registry.py ENVIRONMENT RULES_CC FOLDER

Makes a registry with what Bazel itself and Weir depend on. Only `platforms` is the real module.
"""

import json
import re
import shutil
import sys
from pathlib import Path

HOST_PLATFORM = 'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")'

environment, rules_cc, folder = (Path(argument).resolve() for argument in sys.argv[1:])
installed = next(environment.glob("share/bazel/install/*/embedded_tools")).parent
sources = {"platforms": installed / "platforms", "rules_cc": rules_cc}
users = [installed / "embedded_tools/MODULE.bazel", Path(__file__).parents[2] / "MODULE.bazel"]
declared = "".join(path.read_text() for path in users)
declared += 'bazel_dep(name = "platforms", version = "0.0.7")'  # By local_config_platform.

folder.mkdir()
(folder / "bazel_registry.json").write_text("{}")
for name, version in re.findall(r'bazel_dep\(name = "(\w+)", version = "([^"]+)"', declared):
    entry = folder / "modules" / name / version
    source = entry / "source"
    source.mkdir(parents=True)
    if name in sources:
        shutil.copytree(sources[name], source, dirs_exist_ok=True)
    for place in (entry, source):
        (place / "MODULE.bazel").write_text(
            f'module(name = "{name}", version = "{version}")\n'
            + (HOST_PLATFORM if name == "platforms" else "")
        )
    (entry / "source.json").write_text(json.dumps({"type": "local_path", "path": str(source)}))
