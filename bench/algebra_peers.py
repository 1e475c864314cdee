"""Times the formulas of algebra.cc in PyTorch: an expert's form, and the same text compiled."""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
from torch.linalg import solve

Formula = Callable[[Any], Any]

SIDE, RANK = 4096, 64
OBSERVED, SAMPLES, FEATURES = SIDE // 4, SIDE * 4, SIDE // 8
DEVICE = "cuda"


def eye() -> Any:
    return torch.eye(SIDE, device=DEVICE)


def one_hot(ids: Any) -> Any:
    return torch.nn.functional.one_hot(ids, SIDE).float()


@cache
def inputs() -> SimpleNamespace:
    """As algebra.cc has them."""

    def drawn(rows: int, cols: int, low: float = -0.5) -> Any:
        return torch.rand(rows, cols, device=DEVICE) + low

    a = drawn(SIDE, SIDE)
    return SimpleNamespace(
        a=a,
        b=drawn(SIDE, SIDE),
        c=drawn(SIDE, SIDE),
        x=drawn(SIDE, 1),
        y=drawn(SIDE, 1),
        d=drawn(SIDE, 1, 1)[:, 0],
        u=drawn(SIDE, RANK),
        p=(a + a.T) / 256 + eye(),
        h=drawn(OBSERVED, SIDE),
        z=drawn(OBSERVED, 1),
        r=drawn(OBSERVED, 1, 1)[:, 0],
        data=drawn(SAMPLES, FEATURES),
        target=drawn(SAMPLES, 1),
        w=drawn(SAMPLES, 1, 1)[:, 0],
        ids=torch.randint(SIDE, (SAMPLES,), device=DEVICE),
    )


def plus_diagonal(fresh: Any, cells: Any) -> Any:
    fresh.diagonal().add_(cells)
    return fresh


def solve_definite(matrix: Any, side: Any) -> Any:
    return torch.cholesky_solve(side, torch.linalg.cholesky(matrix))


def solve_twice(m: Any) -> Any:
    factors = torch.linalg.lu_factor(m.p)
    return torch.linalg.lu_solve(*factors, torch.linalg.lu_solve(*factors, m.x))


def weighted_by_hand(m: Any) -> Any:
    weighted = (m.w[:, None] * m.data).T
    return solve_definite(weighted @ m.data, weighted @ m.target)


def kalman_by_hand(m: Any) -> Any:
    hp = m.h @ m.p
    return m.x + hp.T @ solve_definite(plus_diagonal(hp @ m.h.T, m.r), m.z - m.h @ m.x)


# The textbook's form, and then the expert's. The expert uses Cholesky where the formula itself
# shows that a matrix is positive definite.
FORMS: dict[str, tuple[Formula, Formula]] = {
    "chain_right": (lambda m: m.a @ m.b @ m.x, lambda m: m.a @ (m.b @ m.x)),
    "chain_left": (lambda m: m.x.T @ (m.a @ m.b), lambda m: m.x.T @ m.a @ m.b),
    "chain_middle": (lambda m: m.a.T @ m.y @ m.x.T @ m.a, lambda m: (m.a.T @ m.y) * (m.x.T @ m.a)),
    "chain_long": (lambda m: m.a @ m.b.T @ m.c @ m.u, lambda m: m.a @ (m.b.T @ (m.c @ m.u))),
    "common_factor": (lambda m: m.a @ m.b + m.a @ m.c, lambda m: m.a @ (m.b + m.c)),
    "restoration": (lambda m: (m.a - m.b.T @ m.b) @ m.x, lambda m: m.a @ m.x - m.b.T @ (m.b @ m.x)),
    "low_rank_update": (
        lambda m: (m.u @ m.u.T + m.d.diag()) @ m.x,
        lambda m: torch.addcmul(m.u @ (m.u.T @ m.x), m.d[:, None], m.x),
    ),
    "projection": (
        lambda m: (eye() - m.u @ m.u.T) @ m.a,
        lambda m: torch.addmm(m.a, m.u, m.u.T @ m.a, alpha=-1),
    ),
    "sum": (lambda m: (m.p @ m.p).sum(), lambda m: m.p.sum(0) @ m.p.sum(1)),
    "row_means": (lambda m: (m.a @ m.b).mean(1), lambda m: m.a @ m.b.mean(1)),
    "trace": (lambda m: (m.a.T @ m.p).diagonal().sum(), lambda m: m.a.ravel() @ m.p.ravel()),
    "variances": (
        lambda m: (m.u @ (m.u.T @ m.u) @ m.u.T).diag(),
        lambda m: (m.u @ (m.u.T @ m.u) * m.u).sum(1),
    ),
    "block": (lambda m: (m.a @ m.b)[8:16, 8:16], lambda m: m.a[8:16] @ m.b[:, 8:16]),
    "rows": (lambda m: (m.a @ m.b)[:16], lambda m: m.a[:16] @ m.b),
    "diagonal": (lambda m: m.d.diag() @ m.a, lambda m: m.d[:, None] * m.a),
    "two_diagonals": (
        lambda m: m.d.diag() @ m.a @ m.d.diag(),
        lambda m: (m.d[:, None] * m.a).mul_(m.d),
    ),
    "one_hot": (lambda m: one_hot(m.ids) @ m.u, lambda m: m.u.index_select(0, m.ids)),
    "class_sums": (
        lambda m: one_hot(m.ids).T @ m.data,
        lambda m: m.data.new_zeros(SIDE, FEATURES).index_add_(0, m.ids, m.data),
    ),
    # PyTorch has no triangular product.
    "triangle": (lambda m: m.a.tril() @ m.b, lambda m: m.a.tril() @ m.b),
    "inverse": (lambda m: m.p.inverse() @ m.x, lambda m: solve(m.p, m.x)),
    "inverse_twice": (lambda m: m.p.inverse() @ m.p.inverse() @ m.x, solve_twice),
    "least_squares": (
        lambda m: (m.data.T @ m.data).inverse() @ m.data.T @ m.target,
        lambda m: solve_definite(m.data.T @ m.data, m.data.T @ m.target),
    ),
    "weighted_least_squares": (
        lambda m: (m.data.T @ m.w.diag() @ m.data).inverse() @ m.data.T @ m.w.diag() @ m.target,
        weighted_by_hand,
    ),
    "tikhonov": (
        lambda m: (m.a.T @ m.a + 100 * eye()).inverse() @ m.a.T @ m.x,
        lambda m: solve_definite(plus_diagonal(m.a.T @ m.a, 100), m.a.T @ m.x),
    ),
    "kalman": (
        lambda m: (
            m.x + m.p @ m.h.T @ (m.h @ m.p @ m.h.T + m.r.diag()).inverse() @ (m.z - m.h @ m.x)
        ),
        kalman_by_hand,
    ),
}


def forms_of(case: str) -> dict[str, Callable[[], Any]]:
    """What to time, by the peer's name. Fails if the two forms disagree."""
    textbook, expert = FORMS[case.removeprefix("algebra/")]
    compiled, given = torch.compile(textbook), inputs()
    expected = expert(given)
    error = float((compiled(given) - expected).abs().max() / expected.abs().max())
    if not error < 1e-2:
        raise ValueError(f"{case}: the two forms differ by {error} of the largest cell")
    return {"PyTorch expert": lambda: expert(given), "torch.compile": lambda: compiled(given)}
