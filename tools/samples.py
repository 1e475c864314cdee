#!/usr/bin/env python3
"""Prints the code samples of Markdown pages, so that they can be compiled."""

import argparse
import re
from pathlib import Path


def blocks(page: Path, language: str) -> list[tuple[int, str]]:
    """Each with the number of its first line."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```{re.escape(language)}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, block.start(1)) + 1, block[1]) for block in found]


def functions(pages: list[Path], launches: bool) -> str:
    parts = ['#include "tests/docs/context.h"\nnamespace samples {\n']
    for page in pages:
        for line, code in blocks(page, "cpp"):
            if ("<<<" in code) == launches:
                parts.append(f'absl::Status Sample{len(parts)}() {{\n#line {line} "{page}"\n')
                parts.append(code + "return absl::OkStatus();\n}\n")
    return "".join(parts) + "}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--join", metavar="LANGUAGE", help="the blocks of one language, as they are")
    mode.add_argument("--wrap", choices=["cpp", "cuda"], help="each C++ fragment in a function")
    parser.add_argument("--only", type=int, help="with --join, one block, counted from 0")
    parser.add_argument("pages", type=Path, nargs="+")
    args = parser.parse_args()
    if args.wrap:
        print(functions(args.pages, args.wrap == "cuda"), end="")
        return
    codes = [code for page in args.pages for _, code in blocks(page, args.join)]
    if len(codes) <= (args.only or 0):
        parser.error(f"there are only {len(codes)} blocks of {args.join}")
    print("".join(codes) if args.only is None else codes[args.only], end="")


if __name__ == "__main__":
    main()
