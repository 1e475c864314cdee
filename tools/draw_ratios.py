"""Draws the ratios in the JSON of `run bench` as an SVG chart, on standard output."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from svg import WIDTH, box, label, picture

LEFT, RIGHT, ROW = 330, 60, 20


def draw(rows: dict[str, dict[str, Any]]) -> str:
    """Bars start at a ratio of 1, on a logarithmic scale."""
    powers = [math.log2(row["ratio"]) for row in rows.values()]
    low, high = math.floor(min(*powers, -1)), math.ceil(max(*powers, 1))

    def x(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    bottom = ROW * len(rows) + 30
    cards = ", ".join(sorted({row["card"] for row in rows.values()}))
    parts = [label(LEFT, 16, f"The reference's time over Weir's, on {cards}")]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(x(tick), 26, 1, bottom - 26, "#000000" if tick == 1 else "#dddddd"))
        parts.append(label(x(tick), bottom + 14, f"{tick:g}", "middle"))
    for i, (name, row) in enumerate(sorted(rows.items(), key=lambda item: -item[1]["ratio"])):
        y, ratio = ROW * i + 30, row["ratio"]
        start, end = sorted([x(1), x(ratio)])
        parts.append(label(LEFT - 8, y + 11, f"{name}, against {row['reference']}", "end"))
        parts.append(box(start, y, end - start, ROW - 6, "#4477aa" if ratio >= 1 else "#ee6677"))
        parts.append(label(end + 5, y + 11, f"{ratio:.2f}"))
    return picture(bottom + 24, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    results = json.loads(parser.parse_args().results.read_bytes())
    rows = {name: row for name, row in results.items() if "ratio" in row and "reference" in row}
    if not rows:
        parser.error("the file has no ratios")
    print(draw(rows))


if __name__ == "__main__":
    main()
