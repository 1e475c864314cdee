"""Times the workloads in PyTorch and JAX, and prints {workload: {peer: milliseconds}} as JSON."""

import importlib.util
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import pairwise
from typing import Any

# JAX would otherwise take most of the card before PyTorch gets any.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import algebra_peers
import torch

Times = dict[str, float]
Formula = Callable[..., Any]


def uniform(*shape: int, dtype: Any = torch.float64) -> Any:
    return torch.rand(*shape, dtype=dtype, device="cuda") - 0.5


def median_ms(work: Callable[[], Any], repetitions: int) -> float:
    """`work` must return only once the device has finished."""
    times = []
    for _ in range(2 + repetitions):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[2:])


def three_ways(write: Callable[[Any, Any], Formula], *operands: Any) -> Times:
    """`write(sigmoid, softmax)` gives the formula in terms of a framework's two functions."""
    import jax

    jax.config.update("jax_enable_x64", True)
    eager = write(torch.sigmoid, torch.softmax)
    compiled = torch.compile(write(torch.sigmoid, torch.softmax))
    jitted = jax.jit(write(jax.nn.sigmoid, jax.nn.softmax))
    arrays = [jax.numpy.from_dlpack(operand) for operand in operands]

    def on_torch(formula: Formula) -> None:
        formula(*operands)
        torch.cuda.synchronize()

    return {
        "PyTorch eager": median_ms(lambda: on_torch(eager), 101),
        "torch.compile": median_ms(lambda: on_torch(compiled), 101),
        "jax.jit": median_ms(lambda: jitted(*arrays).block_until_ready(), 101),
    }


def squares(count: int) -> list[Any]:
    return [uniform(16384, 16384, dtype=torch.float32) for _ in range(count)]


def cell_map() -> Times:
    return three_ways(lambda sigmoid, _: lambda x, y, z: sigmoid(x * y + 0.5) * z, *squares(3))


def cell_sum() -> Times:
    return three_ways(lambda *_: lambda x, y, z: (x * y * z).sum(), *squares(3))


def cell_colsum() -> Times:
    return three_ways(lambda *_: lambda x, y: ((x - y) ** 2).sum(0), *squares(2))


def row_softmax() -> Times:
    rows = uniform(262144, 1024, dtype=torch.float32)
    return three_ways(lambda _, softmax: lambda x: softmax(x * 2, 1), rows)


def row_chain() -> Times:
    operands = uniform(2 << 20, 256), uniform(2 << 20), uniform(256)
    return three_ways(lambda *_: lambda x, w, v: x.T @ (w * (x @ v)), *operands)


def logreg_gradient() -> Times:
    operands = uniform(2 << 20, 256), (uniform(2 << 20) > 0).double(), uniform(256)
    return three_ways(lambda sigmoid, _: lambda x, y, v: x.T @ (sigmoid(x @ v) - y), *operands)


def ridge_cv() -> Times:
    xs, ys = uniform(2 << 20, 256).chunk(8), uniform(2 << 20).chunk(8)
    eye = torch.eye(256, dtype=torch.float64, device="cuda")

    def held_out_error(fold: int, penalty: float) -> Any:
        x = torch.cat([part for k, part in enumerate(xs) if k != fold])
        y = torch.cat([part for k, part in enumerate(ys) if k != fold])
        beta = torch.linalg.solve(x.T @ x + penalty * eye, x.T @ y)
        return ((xs[fold] @ beta - ys[fold]) ** 2).sum()

    penalties = [10 ** (step / 4 - 2) for step in range(16)]
    pairs = [(fold, penalty) for penalty in penalties for fold in range(8)]

    def plain() -> Any:
        return torch.stack([held_out_error(*pair) for pair in pairs]).cpu()

    def training_sums() -> tuple[Any, Any]:
        grams = torch.stack([x.T @ x for x in xs])
        moments = torch.stack([x.T @ y for x, y in zip(xs, ys, strict=True)])
        return grams.sum(0) - grams, moments.sum(0) - moments

    def hoisted() -> Any:
        grams, moments = training_sums()
        errors = []
        for fold, penalty in pairs:
            beta = torch.linalg.solve(grams[fold] + penalty * eye, moments[fold])
            errors.append(((xs[fold] @ beta - ys[fold]) ** 2).sum())
        return torch.stack(errors).cpu()

    def batched() -> Any:
        grams, moments = training_sums()
        ridges = torch.tensor(penalties, dtype=torch.float64).cuda().view(1, 16, 1, 1) * eye
        sides = moments.view(8, 1, 256, 1).expand(-1, 16, -1, -1)
        betas = torch.linalg.solve(grams.unsqueeze(1) + ridges, sides).squeeze(-1)
        errors = [((xs[k] @ betas[k].T - ys[k].unsqueeze(1)) ** 2).sum(0) for k in range(8)]
        return torch.stack(errors, 1).cpu().flatten()

    for restructured in (hoisted, batched):
        torch.testing.assert_close(restructured(), plain())
    return {
        "PyTorch eager": median_ms(plain, 3),
        "PyTorch, hoisted by hand": median_ms(hoisted, 5),
        "PyTorch, hoisted and batched by hand": median_ms(batched, 9),
    }


def sparse_cg() -> Times:
    side = 2000
    grid = torch.arange(side * side, device="cuda").view(side, side)
    first = torch.cat([grid[:-1].flatten(), grid[:, :-1].flatten()])
    second = torch.cat([grid[1:].flatten(), grid[:, 1:].flatten()])
    rows = torch.cat([grid.flatten(), first, second])
    columns = torch.cat([grid.flatten(), second, first])
    weights = torch.where(rows == columns, 4.0, -1.0).double()
    wide = torch.sparse_coo_tensor(torch.stack([rows, columns]), weights).to_sparse_csr()
    a = torch.sparse_csr_tensor(wide.crow_indices().int(), wide.col_indices().int(), wide.values())
    b = uniform(side * side)

    def solve() -> None:
        x, residual, direction, squares = torch.zeros_like(b), b, b, b @ b
        for _ in range(100):
            image = a @ direction
            length = squares / (direction @ image)
            x = x + length * direction
            residual = residual - length * image
            squares, before = residual @ residual, squares
            direction = residual + squares / before * direction
        torch.cuda.synchronize()

    return {"PyTorch eager": median_ms(solve, 9)}


def out_of_core() -> Times:
    """Keeps 14 of 24 blocks on the card, and streams the rest through two buffers."""
    blocks = [uniform(131072, 256).cpu().pin_memory() for _ in range(24)]
    labels = (uniform(131072) > 0).double()
    kept = [block.cuda() for block in blocks[:14]]
    buffers = [(torch.empty_like(kept[0]), torch.cuda.Event()) for _ in range(2)]
    uploads = torch.cuda.Stream()

    def gradient(x: Any, beta: Any) -> Any:
        return x.T @ (torch.sigmoid(x @ beta) - labels)

    def train() -> None:
        beta = torch.zeros(256, dtype=torch.float64, device="cuda")
        for _ in range(10):
            total = sum(gradient(x, beta) for x in kept)
            for turn, block in enumerate(blocks[14:]):
                buffer, released = buffers[turn % 2]
                uploads.wait_event(released)
                with torch.cuda.stream(uploads):
                    buffer.copy_(block, non_blocking=True)
                torch.cuda.current_stream().wait_stream(uploads)
                total = total + gradient(buffer, beta)
                released.record()
            beta = beta - 1e-7 * total
        torch.cuda.synchronize()

    return {"PyTorch, streamed by hand": median_ms(train, 5)}


def conv() -> Times:
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    x, dy = (uniform(64, 64, 56, 56, dtype=torch.float32) for _ in range(2))
    w = uniform(64, 64, 3, 3, dtype=torch.float32)

    def passes() -> None:
        torch.nn.functional.conv2d(x, w, padding=1)
        torch.nn.grad.conv2d_input(x.shape, w, dy, padding=1)
        torch.nn.grad.conv2d_weight(x, w.shape, dy, padding=1)
        torch.cuda.synchronize()

    return {"PyTorch eager": median_ms(passes, 51)}


def eager_and_compiled(step: Formula, train: Callable[[Formula], Any]) -> Times:
    compiled = torch.compile(step)
    return {
        "PyTorch eager": median_ms(lambda: train(step), 7),
        "torch.compile": median_ms(lambda: train(compiled), 7),
    }


def logistic() -> Times:
    x = uniform(2 << 20, 128, dtype=torch.float32)
    labels = (x @ uniform(128, 10, dtype=torch.float32)).argmax(1)
    y = torch.nn.functional.one_hot(labels, 10).float()
    penalty = 1e-3
    rate = 1 / (0.05 + penalty)
    momentum = (1 - (penalty * rate) ** 0.5) / (1 + (penalty * rate) ** 0.5)

    def descend(weights: Any, ahead: Any) -> tuple[Any, Any]:
        gradient = x.T @ (torch.softmax(x @ ahead, 1) - y) / len(x) + penalty * ahead
        moved = ahead - rate * gradient
        return moved, moved + momentum * (moved - weights)

    def train(step: Formula) -> Any:
        weights, ahead = x.new_zeros(128, 10), x.new_zeros(128, 10)
        for _ in range(50):
            weights, ahead = step(weights, ahead)
        return weights.cpu()

    return eager_and_compiled(descend, train)


def kmeans() -> Times:
    x = uniform(2 << 20, 128, dtype=torch.float32)
    positions = torch.arange(32, device=x.device)

    def moved_centres(centres: Any) -> Any:
        nearest = ((centres**2).sum(1) - 2 * (x @ centres.T)).argmin(1, keepdim=True)
        members = (nearest == positions).float()
        counts = members.sum(0).unsqueeze(1)
        return torch.where(counts > 0, members.T @ x / counts, centres)

    def train(step: Formula) -> Any:
        centres = x[:32].clone()
        for _ in range(20):
            centres = step(centres)
        return centres.cpu()

    return eager_and_compiled(moved_centres, train)


def square_product(dtype: Any) -> Times:
    torch.backends.cuda.matmul.allow_tf32 = False
    a, b = (uniform(8192, 8192, dtype=torch.float32).to(dtype) for _ in range(2))

    def multiply() -> None:
        torch.mm(a, b)
        torch.cuda.synchronize()

    return {"cuBLAS": median_ms(multiply, 21)}


def replayed(work: Callable[[], Any]) -> Callable[[], None]:
    """`work` as a CUDA graph, which leaves Python out of the time."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def encoder(width: int, heads: int, sentences: int, tokens: int, dtype: Any = torch.half) -> Times:
    """Unlike Weir's, it starts from embedded tokens on the card, and leaves its result there."""
    functions = torch.nn.functional

    def draw(*shape: int) -> Any:
        return 0.05 * torch.randn(*shape, dtype=dtype, device="cuda")

    def parameters() -> dict[str, tuple[Any, Any]]:
        sizes = {"qkv": (3, 1), "mix": (1, 1), "widen": (4, 1), "narrow": (1, 4)}
        dense = {k: (draw(o * width, i * width), draw(o * width)) for k, (o, i) in sizes.items()}
        return dense | {norm: (1 + draw(width), draw(width)) for norm in ("mixed", "final")}

    def layer(x: Any, own: dict[str, tuple[Any, Any]]) -> Any:
        parts = functions.linear(x, *own["qkv"]).view(sentences, tokens, 3, heads, -1)
        by_head = functions.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4).unbind())
        mixed = functions.linear(by_head.transpose(1, 2).flatten(2), *own["mix"])
        x = functions.layer_norm(x + mixed, (width,), *own["mixed"])
        inner = functions.gelu(functions.linear(x, *own["widen"]))
        narrowed = functions.linear(inner, *own["narrow"])
        return functions.layer_norm(x + narrowed, (width,), *own["final"])

    layers = [parameters() for _ in range(6)]
    embedded = draw(sentences, tokens, width)

    def embed(step: Formula) -> Any:
        return functions.normalize(reduce(step, layers, embedded).mean(1), dim=1)

    torch.compiler.reset()  # Or it would stop compiling after a few shapes.
    steps = {"PyTorch eager": layer, "torch.compile": torch.compile(layer, dynamic=False)}
    return {
        f"{name} in a CUDA graph": median_ms(replayed(partial(embed, step)), 301)
        for name, step in steps.items()
    }


def attention(
    dtype: Any, sentences: int, tokens: int, heads: int, size: int, causal: bool
) -> Times:
    """A chain of 16, each taking the one before as its queries."""
    q, k, v = torch.randn(3, sentences, tokens, heads, size, dtype=dtype, device="cuda").transpose(
        2, 3
    )

    def chain() -> None:
        x = q
        for _ in range(16):
            x = torch.nn.functional.scaled_dot_product_attention(x, k, v, is_causal=causal)

    return {"PyTorch in a CUDA graph": median_ms(replayed(chain), 11)}


def waited_ms(work: Callable[[], Any]) -> float:
    return median_ms(lambda: (work(), torch.cuda.synchronize()), 15)


def bags(dtype: Any, rows: int, width: int, count: int, mean: int, flags: str) -> Times:
    """As bags.cc has them."""
    table = torch.randn(rows, width, device="cuda", dtype=dtype)
    turns = torch.arange(count, device="cuda") * 7919
    if "uneven" in flags:
        lengths = count * mean // 10 // (1 + turns % count)
    else:
        lengths = 1 + (mean - 1 + turns) % (2 * mean - 1)
    offsets = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
    draws = uniform(int(offsets[-1])) + 0.5
    ids = (rows**draws if "zipf" in flags else rows * draws).long() * 1000003 % rows
    weights = [torch.rand(len(ids), device="cuda", dtype=dtype)] if "weighted" in flags else []

    def reduce_bags(ids: Any, offsets: Any, weights: Any = None) -> Any:
        return torch.nn.functional.embedding_bag(
            ids,
            table,
            offsets,
            mode="max" if "max" in flags else "sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )

    work: Callable[[], Any] = partial(reduce_bags, ids, offsets, *weights)
    if "served" in flags:
        pinned = [each.cpu().pin_memory() for each in (ids, offsets, *weights)]
        reply = work().cpu().pin_memory()

        def work() -> Any:
            return reply.copy_(reduce_bags(*(x.cuda(non_blocking=True) for x in pinned)), True)

    repetitions = 1001 if "served" in flags else 15
    return {
        "PyTorch eager": waited_ms(work),
        "PyTorch in a CUDA graph": median_ms(replayed(work), repetitions),
    }


def data(name: str) -> Times:
    """As data.cc has them."""
    x, square = torch.rand(1_000_000, 32, device="cuda"), uniform(1024, 1024)
    column, mask, tall = x[:, 0].clone(), x[:, 1] < 0.5, x[:16384].clone()
    ids, labels = (x[:, 2] * 999.5).long(), (x[:, 3] * 9.5).long()
    places, spread_ids = (x[:, :4] * 31.5).long(), ids[:, None].expand_as(x)
    formulas: dict[str, Callable[[], Any]] = {
        "group_sum": lambda: x.new_zeros(1000, 32).index_add_(0, ids, x),
        "group_max": lambda: x.new_zeros(1000, 32).scatter_reduce_(0, spread_ids, x, "amax"),
        "group_count": lambda: ids.bincount(minlength=1000),
        "contingency": lambda: (ids * 10 + labels).bincount(minlength=10_000),
        "filter_rows": lambda: x[mask],
        "unique": lambda: ids.unique(),
        "arg_sort": lambda: column.argsort(stable=True),
        "median": lambda: column.quantile(0.5),
        "quantile_rows": lambda: square.quantile(0.9, 1),
        "gather_along": lambda: x.gather(1, places),
        "triangle": lambda: square.tril(),
        "normal_quantile": lambda: torch.special.ndtri(x),
        "qr": lambda: torch.linalg.qr(tall),
        "log_det": lambda: square.slogdet(),
    }
    return {"PyTorch eager": waited_ms(formulas[name])}


def top_k(rows: int, cols: int, k: int) -> Times:
    x = torch.randn(rows, cols, device="cuda")
    return {"PyTorch eager": waited_ms(lambda: x.topk(k, 1))}


def search(
    rows: int,
    width: int,
    count: int,
    dtype: Any = torch.half,
    k: int = 10,
    passing: int = 0,
    twist: str | None = None,
) -> Times:
    """As in search.cc. FlashLib takes part if it is installed. It would round floats to TF32."""
    torch.backends.cuda.matmul.allow_tf32 = False
    corpus, queries = (torch.randn(n, width, device="cuda", dtype=dtype) for n in (rows, count))
    if twist == "sorted":
        corpus[:] = torch.linspace(0, 0.25, rows, device="cuda")[:, None]
        queries.abs_()
    if passing > 0:
        return filtered_search(corpus, queries, k, passing, twist == "own")
    times = {"PyTorch eager": waited_ms(lambda: (queries @ corpus.T).topk(k, 1))}
    if dtype == torch.half and k == 10 and importlib.util.find_spec("flashlib"):
        flash_knn = importlib.import_module("flashlib").flash_knn
        times["FlashLib"] = waited_ms(lambda: flash_knn(queries, corpus, k))
    return times


def filtered_search(corpus: Any, queries: Any, k: int, passing: int, are_own: bool) -> Times:
    attribute = torch.randint(1000, (len(corpus),), device="cuda", dtype=torch.int32)
    lowest = passing * torch.arange(len(queries), device="cuda", dtype=torch.int32)[:, None]

    def fails(values: Any) -> Any:
        return (values < lowest) | (values >= lowest + passing) if are_own else values >= passing

    def mask() -> Any:
        return (queries @ corpus.T).masked_fill_(fails(attribute), -torch.inf).topk(k, 1)

    def gather() -> Any:
        kept = torch.nonzero(attribute < passing * (len(queries) if are_own else 1)).flatten()
        scores = queries @ corpus[kept].T
        if are_own:
            scores.masked_fill_(fails(attribute[kept]), -torch.inf)
        return kept[scores.topk(k, 1).indices]

    return {"PyTorch, masking": waited_ms(mask), "PyTorch, gathering": waited_ms(gather)}


def nearest(dtype: Any, width: int, count: int) -> Times:
    """The points go in pieces whose distances take at most 8 GiB."""
    torch.backends.cuda.matmul.allow_tf32 = False
    points, centres = (torch.randn(n, width, device="cuda", dtype=dtype) for n in (10**6, count))

    def assign() -> Any:
        sizes = (centres * centres).sum(1)
        pieces = points.split(2**31 // count)
        return [torch.addmm(sizes, piece, centres.T, alpha=-2).argmin(1) for piece in pieces]

    return {"PyTorch eager": waited_ms(assign)}


def small_sum() -> Times:
    x = uniform(100, 100, dtype=torch.float32)

    def thousand() -> None:
        for _ in range(1000):
            x.sum()
            torch.cuda.synchronize()

    return {"PyTorch eager": median_ms(thousand, 9)}


def for_a_thousand(times: Times, requests: int) -> Times:
    return {f"{name}, batched by hand": ms * 1000 / requests for name, ms in times.items()}


def ranker(widths: list[int], dtype: Any, rows: int = 1) -> Times:
    """64 requests in one CUDA graph, from pinned memory to pinned memory, with no queue."""
    layers = [
        (uniform(a, b, dtype=dtype) / a**0.5, uniform(b, dtype=dtype)) for a, b in pairwise(widths)
    ]
    inbox = torch.randn(64 * rows, widths[0]).to(dtype).pin_memory()
    outbox = torch.empty(64 * rows, 1, dtype=dtype).pin_memory()

    def serve() -> None:
        x = inbox.cuda(non_blocking=True)
        for weights, bias in layers[:-1]:
            x = torch._addmm_activation(bias, x, weights)
        weights, bias = layers[-1]
        outbox.copy_(torch.addmm(bias, x, weights).sigmoid(), non_blocking=True)

    return for_a_thousand({"PyTorch in a CUDA graph": median_ms(replayed(serve), 1001)}, 64)


@cache
def encoder_serve() -> Times:
    return for_a_thousand(encoder(384, 12, 32, 128), 32)


RANKER = [512, 2048, 2048, 1024, 1]
PEERS: dict[str, Callable[[], Times]] = {
    peer.__name__: peer
    for peer in (
        ridge_cv,
        cell_map,
        cell_sum,
        cell_colsum,
        row_softmax,
        row_chain,
        logreg_gradient,
        out_of_core,
        sparse_cg,
        conv,
        logistic,
        kmeans,
    )
} | {
    "matmul_half/half": partial(square_product, torch.half),
    "matmul_half/bfloat16": partial(square_product, torch.bfloat16),
    "matmul_float": partial(square_product, torch.float32),
    "encoder_1": partial(encoder, 384, 12, 1, 128),
    "encoder_32": partial(encoder, 384, 12, 32, 128),
    "encoder_32_float": partial(encoder, 384, 12, 32, 128, torch.float32),
    "ranker_serve": partial(ranker, RANKER, torch.half),
    "ranker_serve_plain": partial(ranker, RANKER, torch.half),
    "ranker_serve_float": partial(ranker, RANKER, torch.float32),
    "ranker_serve_odd": partial(ranker, [300, 1001, 77, 1], torch.bfloat16, 7),
    "search_serve": lambda: for_a_thousand(search(1_000_000, 384, 256), 256),
    "small_sum": small_sum,
    "encoder_serve": encoder_serve,
    "encoder_serve_plain": encoder_serve,
    "top_k": partial(top_k, 64, 1_000_000, 10),
    "search_1": partial(search, 1_000_000, 384, 1),
    "search_16": partial(search, 1_000_000, 384, 16),
    "search_256": partial(search, 1_000_000, 384, 256),
    "search_wide": partial(search, 10_000_000, 128, 256),
    "search_float": partial(search, 1_000_000, 384, 256, torch.float32),
    "search_filtered": partial(search, 15_500_000, 128, 16, k=2000, passing=110),
    "search_rare": partial(search, 15_500_000, 128, 16, k=2000, passing=2),
}


def times_of(name: str) -> Times:
    if sizes := re.fullmatch(r"encoder_(\d+)x(\d+)_(\d+)x(\d+)", name):
        return encoder(*map(int, sizes.groups()))
    if case := re.fullmatch(r"attention/(\w+)/([\dx]+)(_causal)?", name):
        sentences, tokens, heads, size = map(int, case[2].split("x"))
        return attention(getattr(torch, case[1]), sentences, tokens, heads, size, bool(case[3]))
    if case := re.fullmatch(r"bags/(\w+)/(\d+)x(\d+)/(\d+)x(\d+)(.*)", name):
        rows, width, count, mean = map(int, case.groups()[1:5])
        return bags(getattr(torch, case[1]), rows, width, count, mean, case[6])
    if name.startswith("algebra/"):
        return {peer: waited_ms(work) for peer, work in algebra_peers.forms_of(name).items()}
    if name.startswith("data/"):
        return data(name.removeprefix("data/"))
    if sizes := re.fullmatch(r"top_k_(\d+)x(\d+)_(\d+)", name):
        return top_k(*map(int, sizes.groups()))
    if case := re.fullmatch(r"search_(\w+?)_(\d+)x(\d+)_(\d+)_(\d+)_(\d+)(?:_(\w+))?", name):
        rows, width, count, k, passing = map(int, case.groups()[1:6])
        return search(rows, width, count, getattr(torch, case[1]), k, passing, case[7])
    if case := re.fullmatch(r"nearest_(\w+?)_(\d+)_(\d+)", name):
        return nearest(getattr(torch, case[1]), int(case[2]), int(case[3]))
    return PEERS[name]()


def main() -> None:
    times = {}
    for name in sys.argv[1:]:
        try:
            times[name] = times_of(name)
        except (RuntimeError, ValueError) as error:  # The other workloads still run.
            print(f"{name}: {error}", file=sys.stderr)
        torch.cuda.empty_cache()
    print(json.dumps(times))


if __name__ == "__main__":
    main()
