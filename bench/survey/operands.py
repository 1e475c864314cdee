"""Shapes and operands for one case of the survey, drawn from a seed."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

# In the order of weir::DType, each with the NumPy type that holds its cells.
TYPES: dict[str, Any] = {
    "float": np.float32,
    "double": np.float64,
    "int64": np.int64,
    "half": np.float16,
    "bfloat16": np.float32,
    "int32": np.int32,
    "uint8": np.uint8,
}
FLOATS = ("float", "double")
FLOATING = (*FLOATS, "half", "bfloat16")
INTEGERS = ("int64", "int32", "uint8")
# In the order of weir::Axis, each with NumPy's name for it.
AXES = {"all": None, "rows": 1, "cols": 0}
KINDS = ("tiny", "square", "tall", "flat", "odd", "prime", "edge")


@dataclass
class Operand:
    dtype: str
    cells: Any  # A NumPy matrix, or SciPy's CSR.

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.cells, np.ndarray)

    def __str__(self) -> str:
        entries = f" with {self.cells.nnz}" if self.is_sparse else ""
        return "{}x{}".format(*self.cells.shape) + entries


def next_prime(number: int) -> int:
    while number < 2 or any(number % k == 0 for k in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


@cache
def fractions(count: int) -> Any:
    """Drawing anew for each case would take longer than the cases do."""
    return np.random.default_rng(count).random(count, np.float32)


@dataclass
class Draw:
    random: np.random.Generator
    kind: str  # One of KINDS.
    size: int  # The cells, or the entries, of a usual operand.
    dtype: str
    axis: str
    is_sparse: bool

    def between(self, low: float, high: float) -> int:
        """Each order of magnitude is as likely."""
        return int(math.exp(self.random.uniform(math.log(low), math.log(max(low, high) + 1))))

    def side(self, low: float, high: float) -> int:
        """Weir's thresholds are powers of two, and three times those."""
        side = self.between(1, 16) if self.kind == "tiny" else self.between(low, high)
        if self.kind == "edge":
            power = 1 << (side.bit_length() - 1)
            return (power * 3 // 2 if side >= power * 3 // 2 else power) + 1
        return {"odd": side | 1, "prime": next_prime(side)}.get(self.kind, side)

    def shape(self, share: float = 1) -> tuple[int, int]:
        cells = max(self.size * share * self.random.uniform(0.5, 1.5), 4)
        if self.kind == "tiny":
            return self.side(1, 16) + 1, self.side(1, 16) + 1
        if self.kind == "square":
            return math.isqrt(int(cells)), math.isqrt(int(cells))
        short = self.side(2, min(32, cells**0.5) if self.kind in ("tall", "flat") else cells**0.5)
        long = max(self.side(cells / short, cells / short), 2)
        is_flat = self.kind == "flat" or (self.kind != "tall" and self.random.random() < 0.5)
        return (short, long) if is_flat else (long, short)

    def of(self, cells: Any) -> Operand:
        """Rounds to the case's type."""
        cells = np.ascontiguousarray(cells, TYPES[self.dtype])
        if self.dtype == "bfloat16":
            cells = (cells.view(np.uint32) & 0xFFFF0000).view(np.float32)
        return Operand(self.dtype, cells)

    def dense(self, rows: int, cols: int, low: float = -2, high: float = 2) -> Operand:
        """Integers get 25 times the range, and are not negative if they have no sign."""
        start = self.between(1, 1 << 16)
        count = start + rows * cols
        cells = fractions(1 << count.bit_length())[start:count].reshape(rows, cols)
        if self.dtype in INTEGERS:
            low, high = 25 * (max(low, 0) if self.dtype == "uint8" else low), 25 * high
        return self.of(cells * (high - low) + low)

    def sparse(self, rows: int, cols: int, entries: int) -> Operand:
        from scipy.sparse import csr_array

        places = self.random.integers(rows, size=entries), self.random.integers(cols, size=entries)
        values = self.dense(1, entries, 0.25, 1).cells[0]
        return Operand(self.dtype, csr_array((values, places), (rows, cols)))

    def matrices(self, count: int = 1, low: float = -2, high: float = 2) -> list[Operand]:
        """Of one shape, in the case's format. A sparse one has larger sides, and as many cells."""
        rows, cols = self.shape()
        if not self.is_sparse:
            return [self.dense(rows, cols, low, high) for _ in range(count)]
        spread = 1 if self.kind == "tiny" else self.between(2, min(rows, cols, 100))
        entries = rows * cols // 2
        return [self.sparse(rows * spread, cols * spread, entries) for _ in range(count)]

    def ids(self, limit: int, rows: int, cols: int = 1) -> Operand:
        return Operand("int64", self.random.integers(limit, size=(rows, cols)))

    def along(self, matrix: Operand) -> int:
        axis = AXES[self.axis]
        return int(math.prod(matrix.cells.shape) if axis is None else matrix.cells.shape[axis])

    @property
    def type_number(self) -> int:
        return list(TYPES).index(self.dtype)
