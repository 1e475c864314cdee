"""The survey's operators as a user of NumPy and SciPy would write them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from operands import TYPES, Operand

Function = Callable[..., Any]

NUMPY_TYPES = list(TYPES.values())
RANDOM = np.random.default_rng()


def wide(x: Any) -> Any:
    """The type of a sum. NumPy would add halves as halves, and bytes without a sign."""
    return np.int64 if x.dtype.kind != "f" else np.promote_types(x.dtype, np.float32)


def real(x: Any) -> Any:
    return np.float64 if x.dtype.kind != "f" else wide(x)


def widened(x: Any) -> Any:
    return x.astype(wide(x), copy=False)


def rounding(function: Function) -> Function:
    """For what NumPy does slowly or badly in 16 bits."""
    return lambda *given: function(
        *(widened(x) if getattr(x, "dtype", None) == np.float16 else x for x in given)
    ).astype(given[0].dtype, copy=False)


def top_k(x: Any, k: int, axis: int | None) -> Any:
    lines = x.reshape(1, -1) if axis is None else x if axis == 1 else x.T
    places = np.argpartition(lines, -k, axis=1)[:, -k:]
    order = np.argsort(np.take_along_axis(lines, places, 1), axis=1)[:, ::-1]
    values = np.take_along_axis(lines, np.take_along_axis(places, order, 1), 1)
    return values.T if axis == 0 else values


def by_segments(join: np.ufunc) -> Function:
    kept = join is not np.add
    return lambda x, offsets: join.reduceat(x, offsets[:-1, 0], dtype=x.dtype if kept else wide(x))


def by_groups(join: np.ufunc) -> Function:
    def function(x: Any, ids: Any, groups: int) -> Any:
        order = np.argsort(ids[:, 0], kind="stable")
        offsets = np.searchsorted(ids[order, 0], np.arange(groups + 1))
        return by_segments(join)(x[order], offsets[:, None])

    return function


def replaced(x: Any, where: Any, cells: Any) -> Any:
    x = x.copy()
    x[where] = cells
    return x


def one_hot(ids: Any, classes: int, dtype: int) -> Any:
    cells = np.zeros((len(ids), classes), NUMPY_TYPES[dtype])
    np.put_along_axis(cells, ids, 1, 1)
    return cells


def attention(q: Any, k: Any, v: Any, heads: int) -> Any:
    q, k, v = (x.reshape(len(x), heads, -1).swapaxes(0, 1) for x in (q, k, v))
    weights = scipy.special.softmax(q @ k.swapaxes(1, 2) * q.shape[2] ** -0.5, axis=2)
    return np.ascontiguousarray((weights @ v).swapaxes(0, 1))


def recurrence(factors: Any, terms: Any, axis: int) -> Any:
    """By doubling the reach of each cell, since NumPy has no such scan."""
    factors, terms = (np.array(x if axis == 0 else x.T) for x in (factors, terms))
    for reach in (1 << power for power in range((len(terms) - 1).bit_length())):
        terms[reach:] += factors[reach:] * terms[:-reach]
        factors[reach:] *= factors[:-reach]
    return terms if axis == 0 else terms.T


def layer_norm(x: Any, scale: Any, shift: Any) -> Any:
    centred = x - x.mean(1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(1, keepdims=True) + 1e-5) * scale + shift


def qr(a: Any) -> Any:
    r = scipy.linalg.qr(a, mode="economic")[1]
    return r * np.sign(np.diag(r))[:, None]


def drawn(method: Function) -> Function:
    return lambda rows, cols, dtype: method(
        (rows, cols), np.promote_types(NUMPY_TYPES[dtype], np.float32)
    ).astype(NUMPY_TYPES[dtype], copy=False)


def typed(function: Function) -> Function:
    """Weir's comparisons give their operands' type, so they write as many bytes."""
    return lambda *given: function(*given, out=np.empty_like(given[0]))


SAME_NAME = (
    "Abs Sign Round Floor Ceil Sqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
    "Add Subtract Multiply Divide Pow Mod Minimum Maximum Where Min Max ArgMin ArgMax Sort Median"
)
DENSE: dict[str, Function] = {name: getattr(np, name.lower()) for name in SAME_NAME.split()} | {
    "Negate": np.negative,
    "FloorDivide": np.floor_divide,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": rounding(scipy.special.expit),
    "Erf": rounding(scipy.special.erf),
    "Gelu": rounding(lambda x: x * scipy.special.ndtr(x)),
    "Softplus": rounding(lambda x: np.logaddexp(x, 0)),
    "Lgamma": rounding(scipy.special.gammaln),
    "NormalCdf": rounding(scipy.special.ndtr),
    "NormalQuantile": rounding(scipy.special.ndtri),
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "BitXor": operator.xor,
    "BitNot": operator.invert,
    "ShiftLeft": operator.lshift,
    "ShiftRight": operator.rshift,
    "Equal": typed(np.equal),
    "NotEqual": typed(np.not_equal),
    "Less": typed(np.less),
    "LessEqual": typed(np.less_equal),
    "Greater": typed(np.greater),
    "GreaterEqual": typed(np.greater_equal),
    "And": typed(np.logical_and),
    "Or": typed(np.logical_or),
    "Not": typed(np.logical_not),
    "IsNan": typed(np.isnan),
    "IsInf": typed(np.isinf),
    "Cast": lambda x, dtype: x.astype(NUMPY_TYPES[dtype]),
    "Sum": lambda x, axis: x.sum(axis, wide(x)),
    "SumOfSquares": lambda x, axis: np.square(x, dtype=wide(x)).sum(axis),
    "Product": lambda x, axis: x.prod(axis, wide(x)),
    "Mean": lambda x, axis: x.mean(axis, real(x)),
    "Variance": lambda x, axis: x.var(axis, real(x)),
    "StandardDeviation": lambda x, axis: x.std(axis, real(x)),
    "LogSumExp": rounding(scipy.special.logsumexp),
    "Softmax": rounding(scipy.special.softmax),
    "CumSum": lambda x, axis: x.cumsum(axis, wide(x)),
    "CumProduct": lambda x, axis: x.cumprod(axis, wide(x)),
    "CumMin": lambda x, axis: np.minimum.accumulate(x.ravel() if axis is None else x, axis or 0),
    "CumMax": lambda x, axis: np.maximum.accumulate(x.ravel() if axis is None else x, axis or 0),
    "LinearRecurrence": rounding(recurrence),
    "ArgSort": lambda x, axis: np.argsort(x, axis, kind="stable"),
    "TopK": top_k,
    "Quantile": lambda x, percent, axis: np.quantile(x, percent / 100, axis),
    "Reverse": lambda x, axis: np.flip(x, axis).copy(),
    "Transpose": lambda x: x.T.copy(),
    "Reshape": lambda x: x.reshape(x.shape[::-1]).copy(),
    "Slice": lambda x, top, bottom, left, right: x[top:bottom, left:right].copy(),
    "RBind": lambda *parts: np.vstack(parts),
    "CBind": lambda *parts: np.hstack(parts),
    "ReplaceSlice": lambda x, patch, top, left: replaced(
        x, np.s_[top : top + patch.shape[0], left : left + patch.shape[1]], patch
    ),
    "ScatterRows": lambda x, ids, rows: replaced(x, ids[:, 0], rows),
    "GatherRows": lambda x, ids: x.take(ids[:, 0], 0),
    "GatherAlong": np.take_along_axis,
    "Diag": lambda x: np.diag(x).copy(),
    "LowerTriangle": np.tril,
    "UpperTriangle": np.triu,
    "NonZeros": np.count_nonzero,
    "ToSparse": scipy.sparse.csr_array,
    "GroupSum": by_groups(np.add),
    "GroupMax": by_groups(np.maximum),
    "GroupMin": by_groups(np.minimum),
    "GroupMean": lambda x, ids, n: by_groups(np.add)(x, ids, n) / np.bincount(ids[:, 0])[:, None],
    "GroupCount": lambda ids, groups: np.bincount(ids[:, 0], minlength=groups),
    "ContingencyTable": lambda a, b, m, n: np.bincount((a * n + b)[:, 0], minlength=m * n),
    "SegmentSum": by_segments(np.add),
    "SegmentMax": by_segments(np.maximum),
    "SegmentMin": by_segments(np.minimum),
    "SegmentMean": lambda x, offsets: by_segments(np.add)(x, offsets) / np.diff(offsets, axis=0),
    "LayerNorm": rounding(layer_norm),
    "RmsNorm": rounding(lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * w),
    "Attention": rounding(attention),
    "MatMul": rounding(operator.matmul),
    "CrossProduct": rounding(lambda x, y: x.T @ y),
    "Gram": rounding(lambda x: x.T @ x),
    "BatchMatMul": rounding(
        lambda a, b, n: a.reshape(n, -1, a.shape[1]) @ b.reshape(n, -1, b.shape[1])
    ),
    "Solve": lambda a, b: scipy.linalg.solve(a, b, assume_a="gen"),
    "SolveTriangular": lambda a, b: scipy.linalg.solve_triangular(a, b, lower=True),
    "Inverse": lambda a: scipy.linalg.inv(a, assume_a="gen"),
    "Cholesky": lambda a: scipy.linalg.cholesky(a, lower=True),
    "LogDet": lambda a: np.linalg.slogdet(a)[1],
    "SignedLogDet": lambda a: np.linalg.slogdet(a)[1],
    "SymmetricEigen": lambda a: scipy.linalg.eigh(a, driver="evd")[0],
    "Qr": qr,
    "Svd": lambda a: scipy.linalg.svd(a, full_matrices=False)[1],
    "LeastSquares": lambda a, b: scipy.linalg.lstsq(a, b, lapack_driver="gelsy")[0],
    "Fill": lambda rows, cols, dtype: np.full((rows, cols), 3, NUMPY_TYPES[dtype]),
    "Eye": lambda size, dtype: np.eye(size, dtype=NUMPY_TYPES[dtype]),
    "Sequence": lambda count, dtype: np.arange(count, dtype=NUMPY_TYPES[dtype]),
    "OneHot": one_hot,
    "RandomUniform": drawn(RANDOM.random),
    "RandomNormal": drawn(RANDOM.standard_normal),
}


def extreme(name: str) -> Function:
    def function(x: Any, axis: int | None) -> Any:
        found = getattr(x, name)(axis)
        return found.toarray() if scipy.sparse.issparse(found) else found

    return function


SPARSE: dict[str, Function] = {
    name: operator.methodcaller(name.lower())
    for name in ["Sign", "Expm1", "Sin", "Tanh", "Sqrt", "Log1p"]
} | {
    "Abs": abs,
    "Negate": operator.neg,
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "Maximum": lambda a, b: a.maximum(b),
    "Transpose": lambda x: x.T.tocsr(),
    "NonZeros": lambda x: x.count_nonzero(),
    "RBind": lambda *parts: scipy.sparse.vstack(parts, "csr"),
    "CBind": lambda *parts: scipy.sparse.hstack(parts, "csr"),
    "Sum": lambda x, axis: x.sum(axis),
    "Mean": lambda x, axis: x.mean(axis),
    "Min": extreme("min"),
    "Max": extreme("max"),
    "ArgMax": lambda x, axis: x.argmax(axis),
    "GatherRows": lambda x, ids: x[ids[:, 0]],
    "Slice": lambda x, top, bottom, left, right: x[top:bottom, left:right],
    "ToDense": lambda x: x.toarray(),
    "MatMul": operator.matmul,
    "CrossProduct": lambda x, y: x.T @ y,
}


class NumPy:
    name = f"NumPy {np.__version__} and SciPy {scipy.__version__}"

    def function(self, operator: str, dtype: str, is_sparse: bool) -> Function | None:
        return None if dtype == "bfloat16" else (SPARSE if is_sparse else DENSE)[operator]

    def load(self, operand: Operand) -> Any:
        return operand.cells

    def wait(self) -> None:
        pass

    def flat(self, result: Any) -> Any:
        if scipy.sparse.issparse(result):
            return result @ np.arange(1.0, result.shape[1] + 1)
        return np.ravel(result)

    def on_host(self, cells: Any) -> Any:
        return cells.astype(float)
