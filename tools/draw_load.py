"""Draws `ranker_load` in the JSON of `run bench` as an SVG chart, on standard output."""

import argparse
import json
import math
import re
from pathlib import Path
from typing import Any

from svg import WIDTH, box, label, picture

LEFT, RIGHT, TOP, BOTTOM = 70, 60, 40, 300
COLOURS = {"p50": "#4477aa", "p99": "#ee6677"}


def draw(row: dict[str, Any]) -> str:
    """Latency against load, on linear scales."""
    loads = sorted(int(found[1]) for key in row if (found := re.fullmatch(r"at_(\d+)_p50_us", key)))
    slowest = max(row[f"at_{load}_p99_us"] for load in loads)
    tick: int = 10 ** math.floor(math.log10(slowest / 1.2))
    ticks = math.ceil(slowest / tick)

    def x(load: float) -> float:
        return LEFT + load / 100 * (WIDTH - LEFT - RIGHT)

    def y(microseconds: float) -> float:
        return round(BOTTOM - microseconds / float(ticks * tick) * (BOTTOM - TOP), 1)

    capacity = f"{row['thousands_per_s']:,.0f},000 requests a second"
    parts = [label(LEFT, 16, f"The ranker's latency in microseconds, on {row['card']}")]
    parts.append(label(x(50), BOTTOM + 38, f"Load, as a share of {capacity}", "middle"))
    for level in (step * tick for step in range(ticks + 1)):
        parts.append(box(LEFT, y(level), x(100) - LEFT, 1, "#dddddd" if level else "#000000"))
        parts.append(label(LEFT - 8, y(level) + 4, f"{level:,}", "end"))
    parts += [label(x(load), BOTTOM + 18, f"{load}%", "middle") for load in loads]
    for name, colour in COLOURS.items():
        points = [(x(load), y(row[f"at_{load}_{name}_us"])) for load in loads]
        path = " ".join(f"{a:.1f},{b}" for a, b in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(label(points[-1][0] + 8, points[-1][1] + 4, name))
    return picture(BOTTOM + 50, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    row = json.loads(parser.parse_args().results.read_bytes()).get("ranker_load", {})
    if "thousands_per_s" not in row:
        parser.error("the file has no figures of ranker_load")
    print(draw(row))


if __name__ == "__main__":
    main()
