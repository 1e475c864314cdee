"""Draws part of a trace from Runtime::StopTrace as an SVG picture, on standard output."""

import argparse
import json
from pathlib import Path
from typing import Any

from svg import WIDTH, box, label, picture

Event = dict[str, Any]

LEFT, ROW = 110, 26
COLOURS = ["#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#777777"]
COLOURS += ["#000000", "#ee7733", "#44bb99", "#8855ee", "#884400"]


def draw(events: list[Event], last_us: float | None) -> str:
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [e for e in events if e["ph"] != "M"]
    end = max(e["ts"] + e.get("dur", 0) for e in spans)
    start = end - last_us if last_us else min(e["ts"] for e in spans)
    spans = [e for e in spans if e["ts"] >= start]
    tracks = sorted({(e["pid"], e["tid"]) for e in spans}, key=names.__getitem__)
    kinds = list(dict.fromkeys(e["name"] for e in spans))
    colour = {kind: COLOURS[i % len(COLOURS)] for i, kind in enumerate(kinds)}
    scale = (WIDTH - LEFT - 30) / max(end - start, 1)

    parts = [label(LEFT - 8, ROW * i + 22, names[track], "end") for i, track in enumerate(tracks)]
    for e in spans:
        x, y = LEFT + (e["ts"] - start) * scale, ROW * tracks.index((e["pid"], e["tid"])) + 8
        parts.append(box(x, y, max(e.get("dur", 0) * scale, 1), ROW - 6, colour[e["name"]]))
    axis = ROW * len(tracks) + 24
    for tick in (i * (end - start) / 5 for i in range(6)):
        parts.append(label(LEFT + tick * scale, axis, f"{tick / 1000:.2f} ms", "middle"))
    for i, kind in enumerate(kinds):
        x, y = LEFT + i % 2 * 400, axis + 14 + i // 2 * 18
        parts += [box(x, y, 12, 12, colour[kind]), label(x + 18, y + 11, kind)]
    height = axis + 24 + (len(kinds) + 1) // 2 * 18
    return picture(height, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--last-us", type=float, help="draw only this many microseconds")
    args = parser.parse_args()
    events = json.loads(args.trace.read_bytes())["traceEvents"]
    if all(event["ph"] == "M" for event in events):
        parser.error("the trace has no events")
    print(draw(events, args.last_us))


if __name__ == "__main__":
    main()
