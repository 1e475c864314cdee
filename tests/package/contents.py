#!/usr/bin/env python3
"""Usage: contents.py FOLDER

Checks what an unpacked package exports, and that it needs only the C library.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

package = Path(sys.argv[1])
library = package / "lib/libweir.so"


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


headers = "".join(path.read_text() for path in package.glob("include/weir/*.h"))
public = set(re.findall(r"\w+", re.sub(r"//.*|.*friend .*|(class|struct) \w+;", "", headers)))
symbols = output("nm", "--dynamic", "--demangle", "--defined-only", library).splitlines()
assert any("weir::Runtime::Create" in symbol for symbol in symbols)
for_temporaries = re.findall(r"(?i:friend) Matrix (\w+)\(Matrix&&", headers)
assert for_temporaries
for name in for_temporaries:
    exported = [symbol for symbol in symbols if f" weir::{name}(weir::Matrix&&" in symbol]
    assert len(exported) == for_temporaries.count(name), name
for symbol in symbols:
    names = {
        name for path in re.findall(r"weir::((?:\w+::)*\w*)", symbol) for name in path.split("::")
    }
    # Two private constructors take what their class hides.
    assert names and names - {"Impl", ""} <= public, symbol
    assert "Impl::" not in symbol, symbol

for path in [library, *package.glob("lib/weir/*.so.*")]:
    for needed in re.findall(r"NEEDED +(\S+)", output("objdump", "-p", path)):
        machines = r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so.*"
        assert re.fullmatch(machines, needed) or (package / "lib/weir" / needed).exists(), needed

for path in filter(Path.is_file, package.rglob("*")):
    assert os.environb[b"WEIR_ENV"] not in path.read_bytes(), f"{path} names the build's folder"
