"""Runs benchmarks beside their references on one card, and prints the ratios.

A ratio is the reference's median time over Weir's, so higher is better.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Row = dict[str, Any]

# Workloads whose references are in peers.py, with the ratio that each should reach.
PEER_TARGETS: dict[str, float | None] = {
    "ridge_cv": 40.0,
    "cell_map": 0.97,
    "cell_sum": 0.97,
    "cell_colsum": 0.97,
    "row_softmax": 1.0,
    "row_chain": 1.7,
    "logreg_gradient": 1.6,
    "out_of_core": 0.95,
    "sparse_cg": 1.5,
    "conv": 0.95,
    "logistic": 1.0,
    "kmeans": 1.0,
    "matmul_half": 0.98,
    "matmul_float": 2.0,
    "encoder_1": 1.0,
    "encoder_32": 1.0,
    "encoder_32_float": 1.4,
    # Their neighbours, by width x heads and sentences x tokens.
    "encoder_128x2_1x16": None,
    "encoder_312x12_7x77": None,
    "encoder_384x12_8x512": None,
    "encoder_768x12_32x128": None,
    "encoder_1024x8_3x333": None,
    "top_k": 3.0,
    # Its neighbours, by rows x columns and k.
    "top_k_1x50000000_100": None,
    "top_k_16x3000001_10000": None,
    "top_k_1x20000000_1000000": None,
    "top_k_1024x50257_50": None,
    "top_k_100000x1000_10": None,
    "top_k_1000000x64_4": None,
    "search_1": 1.2,
    "search_16": 1.4,
    "search_256": 3.0,
    "search_wide": 2.0,
    "search_float": 2.5,
    "search_filtered": 2.0,
    "search_rare": 1.0,
    # Their neighbours, by type, rows x width, queries, k, and rows in 1,000 that pass any filter.
    "search_half_1000000x96_16_10_0": None,
    "search_half_1000000x100_1_10_0": None,
    "search_half_1000000x100_16_10_0": None,
    "search_half_1000000x100_256_10_0": None,
    "search_half_1000000x101_16_10_0": None,
    "search_half_1000000x768_16_10_0": None,
    "search_half_1000000x1536_16_10_0": None,
    "search_half_1000000x384_16_10_0_sorted": None,
    "search_half_1000000x384_16_1000_0": None,
    "search_half_1000000x384_16_10000_0": None,
    "search_half_1000000x384_256_1000_0": None,
    "search_half_1000000x384_256_10000_0": None,
    "search_half_1000000x384_1_10_900": None,
    "search_half_1000000x384_16_10_10": None,
    "search_half_1000000x384_16_10_400": None,
    "search_half_1000000x384_16_10_740": None,
    "search_half_1000000x384_16_10_900": None,
    "search_half_1000000x384_256_10_100": None,
    "search_half_1000000x384_256_10_740": None,
    "search_half_1000000x384_256_10_900": None,
    "search_half_1000000x384_16_10_10_own": None,
    "search_half_1000000x384_256_10_3_own": None,
    "search_float_1000000x384_16_10_0": None,
    "search_float_1000000x384_16_10_100": None,
    "search_float_1000000x384_16_10_900": None,
    "search_float_1000000x384_256_10_100": None,
    # The nearest centre for a million points, by type, width and centres.
    "nearest_half_128_33": None,
    "nearest_half_100_1000": None,
    "nearest_half_128_1024": None,
    "nearest_half_128_65536": None,
    "nearest_float_128_33": None,
    "nearest_float_128_1024": None,
    "attention": None,
    "bags": 1.0,
    "data": 1.0,
    "algebra": 0.8,
    "small_sum": None,
    "ranker_serve": 0.75,
    "ranker_serve_plain": 0.25,
    "ranker_serve_float": None,
    "ranker_serve_odd": None,
    "search_serve": 2.0,
    "encoder_serve": 1.0,
    "encoder_serve_plain": None,
}
# Those of them that have several cases, and report the worst.
PEER_CASES = {
    "matmul_half": ["matmul_half/half", "matmul_half/bfloat16"],
    # By sentences x tokens x heads x head size.
    "attention": [
        "attention/half/1x128x12x32",
        "attention/half/32x128x12x32",
        "attention/half/32x100x12x26",
        "attention/half/4096x8x12x64",
        "attention/half/32x512x12x64",
        "attention/bfloat16/16x577x16x80",
        "attention/half/4x4096x16x64",
        "attention/half/4x4096x16x128",
        "attention/half/4x4096x16x128_causal",
        "attention/float/32x128x12x32",
        "attention/float/2x2048x16x64",
        "attention/float/2x2048x16x128",
    ],
    "data": [
        "data/group_sum",
        "data/group_max",
        "data/group_count",
        "data/contingency",
        "data/filter_rows",
        "data/unique",
        "data/arg_sort",
        "data/median",
        "data/quantile_rows",
        "data/gather_along",
        "data/triangle",
        "data/normal_quantile",
        "data/qr",
        "data/log_det",
    ],
    "algebra": [
        "algebra/chain_right",
        "algebra/chain_left",
        "algebra/chain_middle",
        "algebra/chain_long",
        "algebra/common_factor",
        "algebra/restoration",
        "algebra/low_rank_update",
        "algebra/projection",
        "algebra/sum",
        "algebra/row_means",
        "algebra/trace",
        "algebra/variances",
        "algebra/block",
        "algebra/rows",
        "algebra/diagonal",
        "algebra/two_diagonals",
        "algebra/one_hot",
        "algebra/class_sums",
        "algebra/triangle",
        "algebra/inverse",
        "algebra/inverse_twice",
        "algebra/least_squares",
        "algebra/weighted_least_squares",
        "algebra/tikhonov",
        "algebra/kalman",
    ],
    # bags.cc explains the names.
    "bags": [
        "bags/float/4000000x128/16384x32",
        "bags/float/4000000x128/16384x32_zipf",
        "bags/half/4000000x128/16384x32",
        "bags/half/4000000x128/16384x32_zipf_weighted",
        "bags/float/20000000x16/131072x20",
        "bags/half/20000000x16/131072x20_zipf",
        "bags/float/1000000x512/4096x80_weighted",
        "bags/half/1000000x512/4096x80_zipf",
        "bags/float/4000000x37/32768x50_zipf",
        "bags/half/2000000x301/8192x24_weighted",
        "bags/float/4000000x64/1000000x1",
        "bags/half/4000000x100/500000x1_zipf",
        "bags/float/4000000x96/256x4000",
        "bags/half/4000000x64/4096x2000_zipf",
        "bags/float/4000000x128/16384x32_uneven",
        "bags/half/4000000x256/16384x32_max",
        "bags/float/4000000x128/2048x10",
        "bags/float/4000000x64/1x30_served",
        "bags/half/4000000x128/32x20_weighted_served",
        "bags/float/4000000x32/256x1_zipf_served",
    ],
}
# Workloads that time their own reference. Each has several cases, and reports its worst.
OWN_REFERENCES = {
    "matmul": ("cuBLAS", 0.98),
    "sweep": ("unfused plan", 1.0),
    "serve_reuse": ("reuse off", 5.0),
    "serve_no_reuse": ("reuse off", 0.97),
    "search_live": ("no writer", 0.9),
    "stepwise": ("reuse and rewrites off", 10.0),
    "sparse_outer": ("cuSPARSE", 1.0),
    "spill": ("pinned download", 0.85),
    "bookkeeping": ("1,000 blocks", 0.8),
    "dispatch_chain": ("launch loop", 0.7),
    "dispatch_stencil": ("launch loop", 0.55),
    "dispatch_threads": ("launch loop", 0.8),
    "dispatch_live": ("launch loop", 0.5),
    "graphs_1": ("hand-written CUDA graphs", 1.4),
    "graphs_1_plain": ("hand-written CUDA graphs", 1.0),
    "graphs_16": ("hand-written CUDA graphs", 2.0),
    "graphs_16_plain": ("hand-written CUDA graphs", 1.0),
    "ranker_lone": ("batching off", 1.0),
}
FIRST_CALLS = ["cell_map", "row_softmax", "logreg_gradient"]
WITHOUT_TARGET = [
    "matmul_shapes",
    "search_live_neighbours",
    "ranker_load",
    "million_nodes",
    "million_steps",
    "flood",
    "urgent",
    "weight_swap",
    "overload",
    "scaling",
    "crossing",
]
WORKLOADS = [*PEER_TARGETS, *OWN_REFERENCES, *WITHOUT_TARGET, "first_call"]
# Peers whose code an expert has restructured. They are reported, and are not the reference.
RESTRUCTURED = "hoisted"
OTHER_COUNTERS = (
    "_gib",
    "_mib",
    "_per_pair",
    "_per_batch",
    "compiled_ms",
    "_client_ms",
    "by_hand_ms",
    "sent_ms",
    "plain_matrix_ms",
    "load_ms",
    "_graphs_ms",
    "_us",
    "_percent",
    "_per_s",
)


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed with exit code {done.returncode}")
    return done.stdout


def run_weir(binary: Path, pattern: str, **variables: str) -> dict[str, Row]:
    """The counters of each benchmark whose name starts with `pattern`."""
    command = [str(binary), f"--benchmark_filter=^({pattern})/", "--benchmark_format=json"]
    cases = {}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
    if done.returncode != 0:  # The other workloads still run.
        return {name: {"error": f"exit code {done.returncode}"} for name in pattern.split("|")}
    for case in json.loads(done.stdout)["benchmarks"]:
        name = case["name"].split("/iterations:")[0]
        if case.get("error_occurred"):
            print(f"{name}: {case['error_message']}", file=sys.stderr)
            cases[name] = {"error": case["error_message"]}
        else:
            cases[name] = {key: case[key] for key in case if key.endswith(("_ms", *OTHER_COUNTERS))}
    return cases


def with_ratio(row: Row) -> Row:
    if "reference_ms" in row:
        row["ratio"] = row["reference_ms"] / row["weir_ms"]
    return row


def worst_of(cases: dict[str, Row]) -> Row:
    worst = min(cases.values(), key=lambda row: row.get("ratio", -1 if "error" in row else 0))
    return worst | {"cases": cases}


def against_peers(binary: Path, names: list[str], with_peers: bool) -> dict[str, Row]:
    if not names:
        return {}
    cases = [case for name in names for case in PEER_CASES.get(name, [name])]
    rows = run_weir(binary, "|".join(cases))
    if with_peers:
        script = Path(__file__).with_name("peers.py")
        peers = json.loads(output_of([sys.executable, str(script), *cases]).splitlines()[-1])
        for name in cases:
            if (times := peers.get(name)) is None:
                rows[name] = {"error": "its peer failed"}
            elif "error" not in rows[name]:
                best = min((peer for peer in times if RESTRUCTURED not in peer), key=times.get)
                rows[name] |= {"reference": best, "reference_ms": times[best], "peers": times}
    results = {}
    for name in names:
        own = {case: with_ratio(rows[case]) for case in PEER_CASES.get(name, [name])}
        results[name] = worst_of(own) if name in PEER_CASES else own[name]
        if PEER_TARGETS[name] is not None:
            results[name]["target"] = PEER_TARGETS[name]
    return results


def against_own_reference(binary: Path, name: str) -> Row:
    cases = {case: with_ratio(row) for case, row in run_weir(binary, name).items()}
    reference, target = OWN_REFERENCES[name]
    return worst_of(cases) | {"reference": reference, "target": target}


def first_calls(binary: Path) -> Row:
    cases = {}
    for formula in FIRST_CALLS:
        name = f"first_call/{formula}"
        with tempfile.TemporaryDirectory() as folder:
            for state in ("empty", "warm"):
                cases[f"{name}/{state}"] = run_weir(binary, name, XDG_CACHE_HOME=folder)[name]
    return max(cases.values(), key=lambda row: row.get("weir_ms", 1e9)) | {"cases": cases}


def print_sweep(cases: dict[str, Row]) -> None:
    lines: dict[str, dict[str, str]] = {}
    for name, row in cases.items():
        line, width = name.removeprefix("sweep/").rsplit("/", 1)
        cell = f"{row['weir_ms']:.2f} x{row['ratio']:.2f}" if "ratio" in row else "FAILED"
        lines.setdefault(line, {})[width] = cell
    widths = next(iter(lines.values()))
    print(f"{'ms and ratio, by columns':28}" + "".join(f"{width:>12}" for width in widths))
    for line, cells in lines.items():
        print(f"{line:28}" + "".join(f"{cell:>12}" for cell in cells.values()))


def print_row(name: str, row: Row) -> None:
    if "error" in row:
        print(f"{name:36} FAILED")
        return
    text = f"{name:36} {row['weir_ms']:9.3f} ms"
    if "ratio" in row:
        text += f" {row['reference_ms']:9.3f} ms  ratio {row['ratio']:6.3f}"
        if "target" in row:
            text += f"  target {row['target']:<5} {row['reference']}"
    print(text + "".join(f"  {key} {row[key]:.2f}" for key in row if key.endswith(OTHER_COUNTERS)))
    for peer, time in row.get("peers", {}).items():
        if peer != row["reference"]:
            print(f"  {peer:47} {time:9.3f} ms  ratio {time / row['weir_ms']:6.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--binary",
        type=lambda name: Path(name).resolve(),
        required=True,
        help="//bench:all_benchmarks",
    )
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--no-peers", action="store_true", help="leave out PyTorch and JAX")
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default all")
    args = parser.parse_args()
    names = args.workloads or WORKLOADS
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")

    card = output_of(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]).splitlines()[0]
    results = against_peers(args.binary, [n for n in names if n in PEER_TARGETS], not args.no_peers)
    results |= {n: against_own_reference(args.binary, n) for n in names if n in OWN_REFERENCES}
    for name in WITHOUT_TARGET:
        if name in names:
            results |= {case: with_ratio(row) for case, row in run_weir(args.binary, name).items()}
    if "first_call" in names:
        results["first_call"] = first_calls(args.binary)

    if "sweep" in results:
        print_sweep(results["sweep"]["cases"])
    print(f"{card:36} {'Weir':>12} {'reference':>12}")
    for name, row in results.items():
        row["card"] = card
        print_row(name, row)
        for case, figures in (
            row.get("cases", {}).items()
            if name
            in (
                "matmul",
                *PEER_CASES,
                "serve_no_reuse",
                "ranker_lone",
                "dispatch_live",
                "first_call",
            )
            else ()
        ):
            print_row(f"  {case}", figures)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1) + "\n")
    if any("error" in row for row in results.values()):
        sys.exit("a benchmark failed")


if __name__ == "__main__":
    main()
