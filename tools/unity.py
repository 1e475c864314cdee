"""Joins C++ sources into a few translation units, so that their headers are compiled once each.

Joining must not change what a name means. So a source that lies wholly in unnamed namespaces gets
a namespace of its own, and any other shares a unit only with sources that never mention its
private names. This reads tokens, not C++, and errs towards keeping sources apart.
"""

import argparse
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LEXEME = re.compile(
    r"""(?: //[^\n]* | /\*.*?\*/ | ^\#(?:\\\n|[^\n])* | R"(\w*)\(.*?\)\1" | "(?:\\.|[^"\\])*"
          | \d[\w.']* | '(?:\\.|[^'\\])*' )
        | (?P<token> \w+ | :: | -> | \S )""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
# These would reach every later source of a unit.
DIRECTIVE = re.compile(r"^#(define|undef|pragma) ", re.MULTILINE)
USING = re.compile(r"^using (namespace|enum) ", re.MULTILINE)
NOT_A_NAME = re.compile(r"alignas|decltype|enum|requires|static_assert|__\w+|[A-Z][A-Z_]{3,}")


def tokens_of(text: str) -> list[str]:
    return [match["token"] for match in LEXEME.finditer(text) if match["token"]]


def declarations(tokens: list[str]) -> Iterator[tuple[list[str], bool]]:
    """Each one at namespace scope, less its body, and whether it is in an unnamed namespace."""
    unnamed: list[bool] = []
    head: list[str] = []
    depth = 0
    for token in tokens:
        if depth:
            depth += (token in "({") - (token in ")}")
            if head[0] == "enum" and head[1] != "class" and token.isidentifier():
                yield [token, ";"], any(unnamed)
            if depth == 0 and token == "}":
                yield head, any(unnamed)
                head = []
        elif token == "{" and ("namespace" in head or head == ["extern"]):
            unnamed.append(head == ["namespace"])
            head = []
        elif token == "}":
            unnamed = unnamed[:-1]
        elif token == ";":
            if head:
                yield [*head, token], any(unnamed)
            head = []
        else:
            head.append(token)
            depth = int(token in "({")


def name_of(head: list[str]) -> str | None:
    """The name that a declaration introduces. The definition of a member introduces none."""
    angles = 0
    for before, token, after in zip(["", *head], head, head[1:], strict=False):
        angles += (token == "<") - (token == ">")
        if angles or not token.isidentifier() or NOT_A_NAME.fullmatch(token):
            continue
        if token == "operator" or after in ("(", "=", "{", "[", ";", ":", "final"):
            return token if before not in ("::", "~") or head[0] == "using" else None
    return None


class Headers:
    """The project's headers, found by the ends of their paths."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = {"/".join(p.parts[i:]): p for p in paths for i in range(len(p.parts) - 1)}
        self._read = functools.cache(self._parse)

    def _parse(self, name: str) -> tuple[set[str], list[str]]:
        text = self._paths[name].read_text(encoding="utf-8") if name in self._paths else ""
        names = {name_of(head) for head, _ in declarations(tokens_of(text))}
        return {name for name in names if name}, INCLUDE.findall(text)

    def names_for(self, text: str) -> set[str]:
        """What the headers that `text` includes, directly or not, declare at namespace scope."""
        found: set[str] = set()
        reached = INCLUDE.findall(text)
        for header in reached:
            names, includes = self._read(header)
            found |= names
            reached += [name for name in includes if name not in reached]
        return found


@dataclass
class Source:
    path: Path
    text: str
    alone: bool
    private: set[str]
    mentioned: set[str]
    included: set[str]

    def disturbs(self, other: "Source") -> bool:
        exposed = other.mentioned | (other.included - self.included)
        return self.alone or not self.private.isdisjoint(exposed)


def enclosed(text: str, name: str) -> str | None:
    """`text` with the namespace `name` inside each unnamed one, on the same lines."""
    text, opened = re.subn(r"(?m)^namespace \{$", f"namespace {{ namespace {name} {{", text)
    text, closed = re.subn(r"(?m)^(?=\}  // namespace$)", f"}} /* namespace {name} */ ", text)
    return text if opened == closed else None


def read(path: Path, headers: Headers) -> Source:
    text = path.read_text(encoding="utf-8")
    tokens = tokens_of(text)
    included = headers.names_for(text)
    declared = list(declarations(tokens))
    private = {
        name
        for head, unnamed in declared
        if (name := name_of(head)) and (unnamed or "static" in head or name not in included)
    }
    mentioned = {b for a, b in zip(["", *tokens], tokens, strict=False) if a not in (".", "->")}
    alone = bool(DIRECTIVE.search(text))
    closed = all(unnamed or head[0] == "ABSL_FLAG" for head, unnamed in declared)
    if closed and (wrapped := enclosed(text, re.sub(r"\W", "_", f"in_{path.stem}"))):
        return Source(path, wrapped, alone, set(), mentioned - private, included)
    return Source(path, text, alone or bool(USING.search(text)), private, mentioned, included)


def group(sources: list[Source], most: int) -> list[list[Source]]:
    """As few units of at most `most` sources as first fit finds, of about equal lengths."""
    units: list[list[Source]] = [[] for _ in range(-(-len(sources) // most))]
    room = -(-len(sources) // max(len(units), 1))
    for source in sources:
        for unit in units:
            if len(unit) < room and not any(source.disturbs(s) or s.disturbs(source) for s in unit):
                unit.append(source)
                break
        else:
            units.append([source])
    return units


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where to write the units")
    parser.add_argument("--most", type=int, required=True, help="the most sources in a unit")
    parser.add_argument("--sources", type=Path, nargs="*", default=[])
    parser.add_argument("--headers", type=Path, nargs="*", default=[])
    args = parser.parse_args()
    headers = Headers(args.headers)
    args.folder.mkdir(parents=True, exist_ok=True)
    for unit in group([read(path, headers) for path in args.sources], args.most):
        text = "".join(f'#line 1 "{source.path}"\n{source.text}\n' for source in unit)
        (args.folder / unit[0].path.name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
