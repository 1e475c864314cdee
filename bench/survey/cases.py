"""What the survey runs: for each operator, its types, axes and formats, and its operands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from operands import AXES, FLOATING, FLOATS, INTEGERS, TYPES, Draw, Operand


@dataclass
class Call:
    operands: list[Operand]
    numbers: tuple[int, ...] = ()  # As operators.cc takes them, less the axis.
    flops: float = 0


@dataclass
class Family:
    names: str  # Operators of operators.cc. What follows a colon names a variant.
    call: Callable[[Draw], Call]
    types: tuple[str, ...] = tuple(TYPES)
    axes: tuple[str, ...] = ()
    formats: tuple[str, ...] = ("dense",)


def matrices(count: int, low: float = -2, high: float = 2) -> Callable[[Draw], Call]:
    return lambda draw: Call(draw.matrices(count, low, high))


def broadcast(draw: Draw) -> Call:
    (x,) = draw.matrices()
    rows, cols = x.cells.shape
    return Call([x, draw.dense(*((rows, 1) if draw.random.random() < 0.5 else (1, cols)))])


def shifted(draw: Draw) -> Call:
    (x,) = draw.matrices()
    return Call([x, draw.dense(x.cells.shape[0], x.cells.shape[1], 0, 0.25)])


def chosen(draw: Draw) -> Call:
    condition, *rest = draw.matrices(3)
    return Call([draw.of(condition.cells > 0.9), *rest])


def near_one(draw: Draw) -> Call:
    rows, cols = draw.shape()
    if draw.dtype in INTEGERS:
        return Call([draw.of(draw.dense(rows, cols).cells | 1)])
    return Call([draw.of(1 + draw.random.integers(-1, 2, (rows, cols)) / 1024)])


def cast(draw: Draw) -> Call:
    others = [name for name in TYPES if name not in (draw.dtype, "bfloat16")]
    return Call(draw.matrices(1, 0, 4), (list(TYPES).index(draw.random.choice(others)),))


def best(draw: Draw) -> Call:
    (x,) = draw.matrices()
    return Call([x], (draw.between(1, min(draw.along(x), 10_000)),))


def gathered_along(draw: Draw) -> Call:
    (x,) = draw.matrices()
    return Call([x, draw.ids(draw.along(x), *x.cells.shape)])


def gathered(draw: Draw) -> Call:
    (x,) = draw.matrices()
    return Call([x, draw.ids(x.cells.shape[0], x.cells.shape[0])])


def scattered(draw: Draw) -> Call:
    (x,) = draw.matrices()
    rows, cols = x.cells.shape
    ids = draw.random.permutation(rows)[: draw.between(1, rows), None]
    return Call([x, Operand("int64", ids), draw.dense(len(ids), cols)])


def sliced(draw: Draw) -> Call:
    (x,) = draw.matrices()
    rows, cols = x.cells.shape
    return Call([x], (rows // 8, rows, cols // 8, cols - 1))


def patched(draw: Draw) -> Call:
    (x,) = draw.matrices()
    rows, cols = x.cells.shape
    return Call([x, draw.dense(draw.between(1, rows - 1), draw.between(1, cols - 1))], (1, 1))


def thinned(draw: Draw) -> Call:
    (x,) = draw.matrices()
    return Call([draw.of(x.cells * (x.cells > 2 - 4 / draw.between(2, 100)))])


def to_fill(draw: Draw) -> Call:
    rows, cols = draw.shape()
    return Call([draw.sparse(rows, cols, rows * cols // draw.between(2, 100) + 1)])


def grouped(draw: Draw) -> Call:
    """No group is empty, since the peers have no value for one."""
    (x,) = draw.matrices()
    rows = x.cells.shape[0]
    groups = draw.between(1, rows)
    return Call([x, Operand("int64", draw.random.permutation(rows)[:, None] % groups)], (groups,))


def counted(columns: int) -> Callable[[Draw], Call]:
    def call(draw: Draw) -> Call:
        rows = int(np.prod(draw.shape()))
        limits = tuple(draw.between(1, rows ** (1 / columns)) for _ in range(columns))
        return Call([draw.ids(limit, rows) for limit in limits], limits)

    return call


def segmented(draw: Draw) -> Call:
    (x,) = draw.matrices()
    rows = x.cells.shape[0]
    starts = draw.random.integers(rows, size=draw.between(1, rows))
    return Call([x, Operand("int64", np.unique([0, *starts, rows])[:, None])])


def normalised(vectors: int) -> Callable[[Draw], Call]:
    def call(draw: Draw) -> Call:
        (x,) = draw.matrices()
        return Call([x, *(draw.dense(1, x.cells.shape[1]) for _ in range(vectors))])

    return call


def attended(draw: Draw) -> Call:
    rows, heads, size = draw.side(32, draw.size**0.5), draw.between(1, 8), draw.side(16, 128)
    return Call(
        [draw.dense(rows, heads * size) for _ in range(3)], (heads,), 4 * rows**2 * heads * size
    )


def product(widest: int, is_crossed: bool = False) -> Callable[[Draw], Call]:
    def call(draw: Draw) -> Call:
        (x,) = draw.matrices()
        width = 1 if widest == 1 else draw.side(2, min(widest, 4 * draw.size / max(x.cells.shape)))
        other = draw.dense(x.cells.shape[0 if is_crossed else 1], width)
        return Call([x, other], flops=2 * x.cells.size * width)

    return call


def gram(draw: Draw) -> Call:
    cols, rows = sorted(draw.shape())
    return Call([draw.dense(rows, cols)], flops=rows * cols**2)


def sparse_product(draw: Draw) -> Call:
    each = draw.between(2, 50)
    side = draw.side(*[max(draw.size / each**2, 1)] * 2)
    return Call([draw.sparse(side, side, side * each) for _ in range(2)])


def batched(draw: Draw) -> Call:
    rows, inner, cols = (draw.side(2, min(256, draw.size**0.5)) for _ in range(3))
    batches = 2 if draw.kind == "tiny" else draw.size // (rows * max(inner, cols)) + 1
    operands = [draw.dense(batches * rows, inner), draw.dense(batches * inner, cols)]
    return Call(operands, (batches,), 2 * batches * rows * inner * cols)


def definite(has_side: bool, cubes: float) -> Callable[[Draw], Call]:
    def call(draw: Draw) -> Call:
        side = draw.side(draw.size**0.5 / 8, draw.size**0.5 / 2)
        noise = draw.dense(side, side).cells / (8 * side**0.5)
        operands = [draw.of(noise + noise.T + np.eye(side))]
        operands += [draw.dense(side, draw.between(1, side))] if has_side else []
        return Call(operands, flops=cubes * side**3)

    return call


def tall(has_side: bool) -> Callable[[Draw], Call]:
    def call(draw: Draw) -> Call:
        cols, rows = sorted(draw.shape(1 / 4))
        operands = [draw.dense(rows + cols, cols), draw.dense(rows + cols, 1)]
        return Call(operands[: 1 + has_side], flops=2 * rows * cols**2)

    return call


def made(numbers: Callable[[int, int], tuple[int, ...]]) -> Callable[[Draw], Call]:
    return lambda draw: Call([], (*numbers(*draw.shape()), draw.type_number))


def one_hot(draw: Draw) -> Call:
    rows, cols = draw.shape()
    return Call([draw.ids(cols, rows)], (cols, draw.type_number))


ALL, BOTH, SPARSE = tuple(AXES), ("dense", "sparse"), ("sparse",)
FAMILIES = [
    Family("Abs Negate Sign Transpose NonZeros", matrices(1), formats=BOTH),
    Family("Relu Not IsNan IsInf Reshape Diag LowerTriangle UpperTriangle", matrices(1)),
    Family("Round Floor Ceil Exp Cos Tan Atan Sinh Cosh", matrices(1, -1.5, 1.5), FLOATING),
    Family("Sigmoid Erf Gelu Softplus NormalCdf", matrices(1), FLOATING),
    Family("Expm1 Sin Tanh", matrices(1), FLOATING, formats=BOTH),
    Family("Sqrt Log1p", matrices(1, 0.01, 0.99), FLOATING, formats=BOTH),
    Family("Log Asin Acos Lgamma NormalQuantile", matrices(1, 0.01, 0.99), FLOATING),
    Family("Add Subtract Multiply Maximum RBind CBind", matrices(2), formats=BOTH),
    Family("Minimum Equal NotEqual Less LessEqual Greater GreaterEqual And Or", matrices(2)),
    Family("Add:broadcast Multiply:broadcast", broadcast),
    Family("Mod FloorDivide", matrices(2, 0.125, 2)),
    Family("Divide Pow", matrices(2, 0.125, 2), FLOATING),
    Family("BitAnd BitOr BitXor", matrices(2), INTEGERS),
    Family("BitNot", matrices(1), INTEGERS),
    Family("ShiftLeft ShiftRight", shifted, INTEGERS),
    Family("Where", chosen),
    Family("Cast", cast),
    Family("Sum Mean Min Max ArgMax", matrices(1), axes=ALL, formats=BOTH),
    Family("SumOfSquares", matrices(1, -1 / 16, 1 / 16), axes=ALL),
    Family("Variance StandardDeviation ArgMin CumSum CumMin CumMax", matrices(1), axes=ALL),
    Family("Sort ArgSort Median Reverse", matrices(1), axes=ALL),
    Family("Product CumProduct", near_one, axes=ALL),
    Family("LogSumExp Softmax", matrices(1), FLOATING, ALL),
    Family("LinearRecurrence", matrices(2, 0, 0.9), FLOATING, ("rows", "cols")),
    Family("Quantile", lambda draw: Call(draw.matrices(), (draw.between(1, 99),)), axes=ALL),
    Family("TopK", best, axes=ALL),
    Family("GatherAlong", gathered_along, axes=("rows", "cols")),
    Family("GatherRows", gathered, formats=BOTH),
    Family("Slice", sliced, formats=BOTH),
    Family("ScatterRows", scattered),
    Family("ReplaceSlice", patched),
    Family("ToSparse", thinned, FLOATS),
    Family("ToDense", to_fill, formats=SPARSE),
    Family("GroupSum GroupMean GroupMax GroupMin", grouped),
    Family("GroupCount", counted(1), ("int64",)),
    Family("ContingencyTable", counted(2), ("int64",)),
    Family("SegmentSum SegmentMean SegmentMax SegmentMin", segmented),
    Family("LayerNorm", normalised(2), FLOATING),
    Family("RmsNorm", normalised(1), FLOATING),
    Family("Attention", attended, FLOATING),
    Family("MatMul", product(1024), FLOATING),
    Family("MatMul:narrow", product(16), FLOATING, formats=BOTH),
    Family("MatMul:vector", product(1), FLOATING, formats=BOTH),
    Family("MatMul:sparse", sparse_product, formats=SPARSE),
    Family("CrossProduct", product(256, is_crossed=True), FLOATING),
    Family("CrossProduct:vector", product(1, is_crossed=True), FLOATING, formats=BOTH),
    Family("Gram", gram, FLOATING),
    Family("BatchMatMul", batched, FLOATING),
    Family("Solve SolveTriangular", definite(True, 2 / 3), FLOATS),
    Family("Inverse Cholesky LogDet SignedLogDet SymmetricEigen", definite(False, 1 / 3), FLOATS),
    Family("Qr Svd", tall(False), FLOATS),
    Family("LeastSquares", tall(True), FLOATS),
    Family("Fill", made(lambda rows, cols: (rows, cols))),
    Family("RandomUniform RandomNormal", made(lambda rows, cols: (rows, cols)), FLOATING),
    Family("Eye", made(lambda rows, cols: (int((rows * cols) ** 0.5),))),
    Family("Sequence", made(lambda rows, cols: (rows * cols,)), (*FLOATS, "int64", "int32")),
    Family("OneHot", one_hot),
]


@dataclass
class Case:
    name: str
    dtype: str
    axis: str  # Empty if the operator takes none.
    format: str
    call: Callable[[Draw], Call]

    @property
    def operator(self) -> str:
        return self.name.split(":")[0]

    def __str__(self) -> str:
        return "/".join(filter(None, [self.name, self.format, self.dtype, self.axis]))


def all_cases() -> Iterator[Case]:
    for family in FAMILIES:
        for name in family.names.split():
            for form in family.formats:
                for dtype in FLOATS if form == "sparse" else family.types:
                    for axis in family.axes or ("",):
                        yield Case(name, dtype, axis, form, family.call)
