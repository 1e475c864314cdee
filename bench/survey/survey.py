#!/usr/bin/env python3
"""Times every operator, axis, cell type and format beside a peer, on shapes drawn from a seed.

A ratio is the peer's median time over Weir's. The worst cases are printed first.
"""

import argparse
import json
import os
import re
import statistics
import sys
import time
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from cases import Call, Case, all_cases
from operands import AXES, KINDS, Draw, Operand
from weir_side import Weir

Row = dict[str, Any]

MOST_SAMPLED = 4096
# Of the largest cell. The peers carry sums in the cells' own type, so these are loose.
TOLERANCES = {"float": 2e-3, "half": 2e-2, "bfloat16": 5e-2}
# A ratio counts as no more than this in the mean.
CAP = 4


class Peer(Protocol):
    name: str

    def function(self, operator: str, dtype: str, is_sparse: bool) -> Callable[..., Any] | None: ...
    def load(self, operand: Operand) -> Any: ...
    def wait(self) -> None: ...
    def flat(self, result: Any) -> Any:
        """Its cells in a vector. A sparse result is first multiplied by 1, 2, 3..."""

    def on_host(self, cells: Any) -> Any: ...


def bytes_of(operand: Operand) -> int:
    cell = 2 if operand.dtype == "bfloat16" else operand.cells.dtype.itemsize
    return int(operand.cells.size * (cell + 4 * operand.is_sparse))


@dataclass
class Survey:
    weir: Weir
    peer: Peer
    seed: int
    size: int
    repeats: int

    def draw(self, case: Case, kind: str = "") -> Draw:
        """A case's operands do not depend on which others are run."""
        random = np.random.default_rng([self.seed, zlib.crc32(str(case).encode())])
        kind = kind or str(random.choice(KINDS))
        return Draw(random, kind, self.size, case.dtype, case.axis, case.format == "sparse")

    def difference(self, result: Any) -> float:
        """Of Weir's last result from the peer's, at some cells, as a share of the largest."""
        cells = self.peer.flat(result)
        step = len(cells) // MOST_SAMPLED + 1
        expected = self.peer.on_host(cells[::step])
        actual = self.weir.sample(step, len(expected))
        differ = actual != expected
        gaps = np.abs(actual[differ] - expected[differ])
        return float(gaps.max(initial=0) / np.abs(expected[np.isfinite(expected)]).max(initial=1))

    def measure(self, case: Case, call: Call, function: Callable[..., Any]) -> Row:
        """The two take turns, after a first run that is checked and not timed."""
        numbers = [*call.numbers, *([list(AXES).index(case.axis)] if case.axis else [])]
        given = [*map(self.peer.load, call.operands), *call.numbers]
        given += [AXES[case.axis]] if case.axis else []
        self.weir.load(call.operands)
        self.weir.run(case.operator, numbers)
        result = function(*given)
        error = 0 if case.name.startswith("Random") else self.difference(result)
        if not error <= TOLERANCES.get(case.dtype, 1e-6):
            raise RuntimeError(f"the results differ by {error:.2g} of the largest cell")
        del result
        ours, theirs = [], []
        for _ in range(self.repeats):
            ours.append(self.weir.run(case.operator, numbers))
            start = time.perf_counter()
            result = function(*given)
            self.peer.wait()
            theirs.append(time.perf_counter() - start)
            del result  # Neither side is timed while it frees one.
        weir_ms, peer_ms = (1e3 * statistics.median(times) for times in (ours, theirs))
        moved = self.weir.result_bytes + sum(map(bytes_of, call.operands))
        return {"weir_ms": weir_ms, "peer_ms": peer_ms, "bytes": moved, "flops": call.flops}

    def run(self, case: Case) -> Row | None:
        """Nothing if the peer has no such operator."""
        function = self.peer.function(case.operator, case.dtype, case.format == "sparse")
        if function is None:
            return None
        call = case.call(self.draw(case))
        row = {"case": str(case), "sizes": ", ".join(map(str, [*call.operands, *call.numbers]))}
        try:
            return row | self.measure(case, call, function)
        except RuntimeError as error:  # The other cases still run.
            return row | {"error": str(error)}


def add_ratios(rows: list[Row]) -> None:
    """The limits are the best rates that either side reached in a case of over the median time."""
    middle = statistics.median(min(row["weir_ms"], row["peer_ms"]) for row in rows)

    def limit(work: str, among: list[Row]) -> float:
        times = [(row[work], min(row["weir_ms"], row["peer_ms"])) for row in among]
        return float(max((done / ms for done, ms in times if ms >= middle), default=0) or np.inf)

    bandwidth = limit("bytes", rows)
    for row in rows:
        dtype = row["case"].split("/")[2]
        alike = [other for other in rows if f"/{dtype}" in other["case"]] if row["flops"] else []
        least_ms = max(row["bytes"] / bandwidth, row["flops"] / limit("flops", alike))
        row |= {"ratio": row["peer_ms"] / row["weir_ms"], "share": least_ms / row["weir_ms"]}


def print_report(report: Row, count: int) -> None:
    print(f"{'':40} {'Weir':>11} {'peer':>11} ratio  of limit")
    rows = report["cases"]
    for is_long in (True, False):
        print(f"{'Over' if is_long else 'Up to'} {report['long_ms']} ms:")
        for row in [row for row in rows if (row["weir_ms"] > report["long_ms"]) == is_long][:count]:
            times = f"{row['weir_ms']:8.3f} ms {row['peer_ms']:8.3f} ms"
            print(
                f"{row['case']:40} {times} {row['ratio']:5.2f} {row['share']:5.0%}  {row['sizes']}"
            )
    for row in report["failures"]:
        print(f"{row['case']} of {row['sizes']} FAILED: {row['error']}")
    print(f"{len(rows)} cases beside {report['peer']}: a geometric mean of {report['mean']:.2f}")


def choose_peer(name: str, is_on_gpu: bool, threads: int) -> Peer:
    if name == "torch":
        from torch_peer import PyTorch

        return PyTorch(is_on_gpu, threads)
    from numpy_peer import NumPy

    return NumPy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peer", choices=["numpy", "torch"], help="by default torch on a GPU")
    parser.add_argument("--seed", type=int, default=int(time.time()))
    parser.add_argument("--size", type=int, help="the cells of a usual operand")
    parser.add_argument("--threads", type=int, default=1, help="for Weir and the peer, on the CPU")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--worst", type=int, default=30, help="how many to print")
    parser.add_argument("--json", type=Path, help="also write all results here")
    parser.add_argument("pattern", nargs="?", default="", help="such as 'Sort/.*/float'")
    args = parser.parse_args()
    is_on_gpu = args.device == "cuda"
    threads = 0 if is_on_gpu else args.threads
    warnings.simplefilter("ignore")  # The peers warn of overflows that are meant.
    survey = Survey(
        # NumPy has loaded the same OpenBLAS, so this limits its threads too.
        Weir(Path(os.environ["WEIR_SURVEY"]).resolve(), is_on_gpu, threads),
        choose_peer(args.peer or ("torch" if is_on_gpu else "numpy"), is_on_gpu, threads),
        args.seed,
        args.size or (1 << 24 if is_on_gpu else 1 << 21),
        args.repeats,
    )
    cases = [case for case in all_cases() if re.match(args.pattern, str(case))]
    rows = [row for row in map(survey.run, cases) if row is not None]
    timed = [row for row in rows if "error" not in row]
    if not timed:
        sys.exit(f"no case ran: {rows}")
    add_ratios(timed)
    report = {
        "device": args.device,
        "peer": survey.peer.name,
        "seed": args.seed,
        "long_ms": 0.1 if is_on_gpu else 1,
        "mean": statistics.geometric_mean(min(row["ratio"], CAP) for row in timed),
        "cases": sorted(timed, key=lambda row: row["ratio"]),
        "failures": [row for row in rows if "error" in row],
    }
    print(f"Seed {args.seed}")
    print_report(report, args.worst)
    if args.json:
        args.json.write_text(json.dumps(report, indent=1) + "\n")
    sys.exit(1 if report["failures"] else 0)


if __name__ == "__main__":
    main()
