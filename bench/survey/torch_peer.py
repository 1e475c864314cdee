"""The survey's operators as a user of PyTorch would write them, in eager mode."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from operands import TYPES, Operand
from torch.nn import functional

Function = Callable[..., Any]

TORCH_TYPES = [getattr(torch, name) for name in TYPES]


def along(function: Function) -> Function:
    """For one that cannot take all cells together."""

    def flattening(x: Any, *rest: Any) -> Any:
        *others, axis = rest
        return function(x.ravel() if axis is None else x, *others, axis or 0)

    return flattening


def real(x: Any) -> Any:
    return x if x.is_floating_point() else x.double()


def summed(x: Any) -> Any:
    return x if x.is_floating_point() else x.long()


def typed(function: Function) -> Function:
    """Weir's comparisons give their operands' type, so they write as many bytes."""
    return lambda *given: function(*given, out=torch.empty_like(given[0]))


def quantile(x: Any, percent: int, axis: int) -> Any:
    """torch.quantile takes neither 16-bit cells nor more than 2^24."""
    below, part = divmod(percent * (x.shape[axis] - 1), 100)
    ends = x.sort(axis).values.narrow(axis, below, 1 + (part > 0)).double()
    return ends.select(axis, 0).lerp(ends.select(axis, -1), part / 100)


def by_groups(how: str) -> Function:
    def function(x: Any, ids: Any, groups: int) -> Any:
        if how in ("sum", "mean"):
            # It would add 16-bit cells in 16 bits.
            x = x.float() if x.dtype.itemsize == 2 else summed(x)
            sums = x.new_zeros(groups, x.shape[1]).index_add_(0, ids[:, 0], x)
            return sums if how == "sum" else sums / ids[:, 0].bincount()[:, None]
        empty = x.new_empty(groups, x.shape[1])
        return empty.scatter_reduce_(0, ids.expand_as(x), x, how, include_self=False)

    return function


def by_segments(how: str) -> Function:
    def function(x: Any, offsets: Any) -> Any:
        if x.dtype in (torch.float32, torch.float64):
            return torch.segment_reduce(
                x, how.removeprefix("a"), offsets=offsets[:, 0], unsafe=True
            )
        ids = torch.repeat_interleave(offsets[:, 0].diff(), output_size=len(x))
        return by_groups(how)(x, ids[:, None], len(offsets) - 1)

    return function


def patched(x: Any, patch: Any, top: int, left: int) -> Any:
    x = x.clone()
    x[top : top + patch.shape[0], left : left + patch.shape[1]] = patch
    return x


def attention(q: Any, k: Any, v: Any, heads: int) -> Any:
    parts = (x.view(1, len(x), heads, -1).transpose(1, 2) for x in (q, k, v))
    return functional.scaled_dot_product_attention(*parts).transpose(1, 2).contiguous()


def recurrence(factors: Any, terms: Any, axis: int) -> Any:
    """By doubling the reach of each cell, since PyTorch has no such scan."""
    factors, terms = ((x if axis == 0 else x.T).clone() for x in (factors, terms))
    for reach in (1 << power for power in range((len(terms) - 1).bit_length())):
        terms[reach:] += factors[reach:] * terms[:-reach]
        factors[reach:] = factors[reach:] * factors[:-reach]
    return terms if axis == 0 else terms.T


def qr(a: Any) -> Any:
    r = torch.linalg.qr(a).R
    return r * r.diag().sign()[:, None]


SAME_NAME = (
    "Abs Sign Round Floor Ceil Sqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
    "Relu Sigmoid Erf Lgamma Add Subtract Multiply Divide Pow Minimum Maximum MatMul Inverse LogDet"
)
DENSE: dict[str, Function] = {name: getattr(torch, name.lower()) for name in SAME_NAME.split()} | {
    "Negate": torch.neg,
    "Mod": torch.remainder,
    "FloorDivide": torch.floor_divide,
    "Gelu": functional.gelu,
    "Softplus": functional.softplus,
    "NormalCdf": torch.special.ndtr,
    "NormalQuantile": lambda x: torch.special.ndtri(x.float() if x.dtype.itemsize == 2 else x),
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "BitXor": operator.xor,
    "BitNot": operator.invert,
    "ShiftLeft": operator.lshift,
    "ShiftRight": operator.rshift,
    "Equal": typed(torch.eq),
    "NotEqual": typed(torch.ne),
    "Less": typed(torch.lt),
    "LessEqual": typed(torch.le),
    "Greater": typed(torch.gt),
    "GreaterEqual": typed(torch.ge),
    "And": typed(torch.logical_and),
    "Or": typed(torch.logical_or),
    "Not": typed(torch.logical_not),
    "IsNan": torch.isnan,
    "IsInf": torch.isinf,
    "Where": lambda condition, a, b: torch.where(condition.bool(), a, b),
    "Cast": lambda x, dtype: x.to(TORCH_TYPES[dtype]),
    "Sum": torch.sum,
    "SumOfSquares": lambda x, axis: summed(x).square().sum(axis),
    "Product": along(torch.prod),
    "Mean": lambda x, axis: real(x).mean(axis),
    "Variance": lambda x, axis: real(x).var(axis, correction=0),
    "StandardDeviation": lambda x, axis: real(x).std(axis, correction=0),
    "Min": along(torch.amin),
    "Max": along(torch.amax),
    "ArgMin": torch.argmin,
    "ArgMax": torch.argmax,
    "LogSumExp": along(torch.logsumexp),
    "Softmax": along(torch.softmax),
    "CumSum": along(torch.cumsum),
    "CumProduct": along(torch.cumprod),
    "CumMin": along(lambda x, axis: x.cummin(axis).values),
    "CumMax": along(lambda x, axis: x.cummax(axis).values),
    "LinearRecurrence": recurrence,
    "Sort": along(lambda x, axis: x.sort(axis).values),
    "ArgSort": along(lambda x, axis: x.argsort(dim=axis, stable=True)),
    "TopK": along(lambda x, k, axis: x.topk(k, axis).values),
    "Quantile": along(quantile),
    "Median": along(lambda x, axis: quantile(x, 50, axis)),
    "Reverse": lambda x, axis: x.flip((0, 1) if axis is None else axis),
    "Transpose": lambda x: x.T.contiguous(),
    "Reshape": lambda x: x.view(x.shape[::-1]).clone(),
    "Slice": lambda x, top, bottom, left, right: x[top:bottom, left:right].contiguous(),
    "RBind": lambda *parts: torch.vstack(parts),
    "CBind": lambda *parts: torch.hstack(parts),
    "ReplaceSlice": patched,
    "ScatterRows": lambda x, ids, rows: x.index_copy(0, ids[:, 0], rows),
    "GatherRows": lambda x, ids: x.index_select(0, ids[:, 0]),
    "GatherAlong": lambda x, ids, axis: x.gather(axis, ids),
    "Diag": torch.diag,
    "LowerTriangle": torch.tril,
    "UpperTriangle": torch.triu,
    "NonZeros": torch.count_nonzero,
    "ToSparse": lambda x: x.to_sparse_csr(),
    "GroupSum": by_groups("sum"),
    "GroupMean": by_groups("mean"),
    "GroupMax": by_groups("amax"),
    "GroupMin": by_groups("amin"),
    "GroupCount": lambda ids, groups: ids[:, 0].bincount(minlength=groups),
    "ContingencyTable": lambda a, b, m, n: b.add(a, alpha=n)[:, 0].bincount(minlength=m * n),
    "SegmentSum": by_segments("sum"),
    "SegmentMean": by_segments("mean"),
    "SegmentMax": by_segments("amax"),
    "SegmentMin": by_segments("amin"),
    "LayerNorm": lambda x, scale, shift: functional.layer_norm(x, x.shape[1:], scale[0], shift[0]),
    "RmsNorm": lambda x, scale: functional.rms_norm(x, x.shape[1:], scale[0], 1e-6),
    "Attention": attention,
    "CrossProduct": lambda x, y: x.T @ y,
    "Gram": lambda x: x.T @ x,
    "BatchMatMul": lambda a, b, n: a.view(n, -1, a.shape[1]) @ b.view(n, -1, b.shape[1]),
    "Solve": torch.linalg.solve,
    "SolveTriangular": lambda a, b: torch.linalg.solve_triangular(a, b, upper=False),
    "Cholesky": torch.linalg.cholesky,
    "SignedLogDet": lambda a: torch.linalg.slogdet(a)[1],
    "SymmetricEigen": lambda a: torch.linalg.eigh(a)[0],
    "Qr": qr,
    "Svd": lambda a: torch.linalg.svd(a, full_matrices=False)[1],
    "LeastSquares": lambda a, b: torch.linalg.lstsq(a, b, driver="gels")[0],
    "Fill": lambda rows, cols, dtype: torch.full((rows, cols), 3, dtype=TORCH_TYPES[dtype]),
    "Eye": lambda size, dtype: torch.eye(size, dtype=TORCH_TYPES[dtype]),
    "Sequence": lambda count, dtype: torch.arange(count, dtype=TORCH_TYPES[dtype]),
    "OneHot": lambda ids, classes, dtype: ids.new_zeros(
        len(ids), classes, dtype=TORCH_TYPES[dtype]
    ).scatter_(1, ids, 1),
    "RandomUniform": lambda rows, cols, dtype: torch.rand(rows, cols, dtype=TORCH_TYPES[dtype]),
    "RandomNormal": lambda rows, cols, dtype: torch.randn(rows, cols, dtype=TORCH_TYPES[dtype]),
}

# PyTorch has no others for CSR.
SPARSE: dict[str, Function] = {
    name: DENSE[name]
    for name in [
        "Abs",
        "Negate",
        "Sign",
        "Expm1",
        "Sin",
        "Tanh",
        "Sqrt",
        "Log1p",
        "Add",
        "Multiply",
        "MatMul",
    ]
} | {
    "Subtract": lambda a, b: torch.add(a, b, alpha=-1),
    "Transpose": lambda x: x.t().to_sparse_csr(),
    "NonZeros": lambda x: x.values().count_nonzero(),
    "Sum": lambda x, axis: x.sum() if axis is None else x.sum(axis, keepdim=True).to_dense(),
    "ToDense": lambda x: x.to_dense(),
    "CrossProduct": lambda x, y: x.t() @ y,
}


class PyTorch:
    name = f"PyTorch {torch.__version__}"

    def __init__(self, is_on_gpu: bool, threads: int) -> None:
        self.device = "cuda" if is_on_gpu else "cpu"
        if is_on_gpu:
            torch.set_default_device("cuda")
        if threads > 0:
            torch.set_num_threads(threads)

    def function(self, operator: str, dtype: str, is_sparse: bool) -> Function | None:
        return SPARSE.get(operator) if is_sparse else DENSE[operator]

    def load(self, operand: Operand) -> Any:
        cells = operand.cells
        if operand.is_sparse:
            arrays = map(torch.from_numpy, (cells.indptr, cells.indices, cells.data))
            return torch.sparse_csr_tensor(*arrays, cells.shape, device=self.device)
        return torch.from_numpy(cells).to(self.device, getattr(torch, operand.dtype))

    def wait(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def flat(self, result: Any) -> Any:
        if result.is_sparse_csr:
            return result.double() @ torch.arange(1, result.shape[1] + 1, dtype=torch.double)
        return result.ravel()

    def on_host(self, cells: Any) -> Any:
        return cells.double().cpu().numpy()
