"""Draws the JSON of a survey as an SVG chart, on standard output.

Each long case is a bar, from the worst ratio to the best, and the worst are named.
"""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from svg import WIDTH, box, label, picture

LEFT, RIGHT, TOP, OCTAVE, ROW = 50, 20, 50, 30, 16
# Ratios are cut off at 1/64 and 16.
LOW, HIGH = -6, 4
NAMED = 10


def y(ratio: float) -> int:
    return round(TOP + OCTAVE * (HIGH - min(max(math.log2(ratio), LOW), HIGH)))


def draw(report: dict[str, Any], rows: list[dict[str, Any]]) -> str:
    slow = sum(row["ratio"] < 0.5 for row in rows)
    mean = f"a geometric mean of {report['mean']:.2f} over all {len(report['cases'])} cases"
    parts = [
        label(LEFT, 16, f"The time of {report['peer']} over Weir's: {mean}"),
        label(LEFT, 34, f"Of these {len(rows)} over {report['long_ms']} ms, {slow} are under 0.5"),
    ]
    for power in range(LOW, HIGH + 1):
        parts.append(box(LEFT, y(2**power), WIDTH - LEFT - RIGHT, 1, "#dddddd"))
        tick = f"{2**power}" if power >= 0 else f"1/{2**-power}"
        parts.append(label(LEFT - 6, y(2**power) + 4, tick, "end"))
    step = (WIDTH - LEFT - RIGHT) / len(rows)
    for i, row in enumerate(rows):
        top, bottom = sorted([y(1), y(row["ratio"])])
        colour = "#4477aa" if row["ratio"] >= 1 else "#ee6677"
        parts.append(box(LEFT + i * step, top, step, bottom - top, colour))
    for i, row in enumerate(rows[:NAMED]):
        text = f"{row['ratio']:.2f} {row['case']} of {row['sizes']}"
        parts.append(label(WIDTH / 3, y(0.5) - 4 + ROW * i, text))
    return picture(y(2**LOW) + 16, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    report = json.loads(parser.parse_args().results.read_bytes())
    rows = [row for row in report["cases"] if row["weir_ms"] > report["long_ms"]]
    if not rows:
        parser.error("the file has no long cases")
    print(draw(report, rows))


if __name__ == "__main__":
    main()
