#!/usr/bin/env python
"""NumPy saves an array, Weir reads and writes it, and NumPy judges the result."""

import io
import itertools
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Literal

import numpy as np

CODES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
LAYOUTS: list[Literal["C", "F"]] = ["C", "F"]
WEIR_TYPES = {"float": "f4", "double": "f8", "int64": "i8", "half": "f2", "int32": "i4"}


def saved(array: np.ndarray, version: tuple[int, int] | None = None) -> bytes:
    """The contents of an .npy file that holds `array`."""
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def sample(code: str) -> np.ndarray:
    """A 5x7 array that spans the type's range, as far as int64 does."""
    random = np.random.default_rng(1)
    if code == "b1":
        return random.random((5, 7)) < 0.5
    if code.startswith("f"):
        cells = random.normal(size=(5, 7)).astype(code)
        info = np.finfo(code)
        cells[0, :6] = [info.max, info.smallest_subnormal, -0.0, np.inf, -np.inf, np.nan]
        return cells
    low, high = np.iinfo(code).min, min(np.iinfo(code).max, 2**63 - 1)
    integers = random.integers(low, high, (5, 7))
    integers[0, :2] = [low, high]
    return integers.astype(code)


class NumpyTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR"))
        self.source = Path(self.enterContext(folder)) / "source.npy"
        self.target = self.source.with_name("target.npy")

    def copy(self, contents: bytes, *dtype: str) -> subprocess.CompletedProcess[str]:
        self.source.write_bytes(contents)
        self.target.unlink(missing_ok=True)
        command = [os.environ["NPY_COPY"], str(self.source), str(self.target), *dtype]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def assert_gives(self, contents: bytes, expected: np.ndarray, *dtype: str) -> None:
        result = self.copy(contents, *dtype)
        self.assertEqual(result.returncode, 0, result.stderr)
        np.testing.assert_array_equal(np.load(self.target), expected, strict=True)
        self.assertEqual(self.target.read_bytes(), saved(np.ascontiguousarray(expected)))

    def assert_refused(self, contents: bytes, cause: str) -> None:
        result = self.copy(contents)
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"{self.source}: ", result.stderr)
        self.assertIn(cause, result.stderr)

    def test_every_type_survives_in_either_byte_order_and_layout(self) -> None:
        for code, order, layout in itertools.product(CODES, "<>", LAYOUTS):
            with self.subTest(dtype=order + code, layout=layout):
                cells = sample(code)
                default = {"f2": "f4", "f4": "f4", "f8": "f8"}.get(code, "i8")
                self.assert_gives(saved(cells.astype(order + code, layout)), cells.astype(default))

    def test_every_type_converts_to_every_cell_type(self) -> None:
        for code, (name, target) in itertools.product(CODES, WEIR_TYPES.items()):
            with self.subTest(code=code, to=name):
                cells = np.arange(0 if code[0] == "u" else -60, 60).reshape(-1, 6).astype(code)
                self.assert_gives(saved(cells), cells.astype(target), name)

    def test_double_rounds_to_float_as_astype_does(self) -> None:
        with np.errstate(over="ignore"):
            self.assert_gives(saved(sample("f8")), sample("f8").astype("f4"), "float")

    def test_small_cells_are_read_and_written_as_they_are_stored(self) -> None:
        for code, name in [("f2", "half"), ("i4", "int32"), ("u1", "uint8")]:
            for order, layout in itertools.product("<>", LAYOUTS):
                with self.subTest(dtype=order + code, layout=layout):
                    cells = sample(code)
                    self.assert_gives(saved(cells.astype(order + code, layout)), cells, name)

    def test_double_rounds_to_half_as_astype_does(self) -> None:
        random = np.random.default_rng(1)
        cells = random.uniform(-1, 1, (99, 99)) * 2.0 ** random.integers(-26, 16, (99, 99))
        self.assert_gives(saved(cells), cells.astype("f2"), "half")

    def test_what_a_small_type_cannot_hold_is_refused(self) -> None:
        for value, name, cause in [
            (70000.0, "half", "which half cannot hold"),
            (2049, "half", "which half cannot hold"),
            (-1, "uint8", "which uint8 cannot hold"),
            (2**31, "int32", "which int32 cannot hold"),
            (1.0, "bfloat16", "NumPy has no bfloat16"),
        ]:
            with self.subTest(value=value, to=name):
                self.assertIn(cause, self.copy(saved(np.array([value])), name).stderr)

    def test_every_float16_keeps_its_value(self) -> None:
        cells = np.arange(2**16, dtype="u2").view("f2").reshape(256, 256)
        self.assertEqual(self.copy(saved(cells)).returncode, 0)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(np.load(self.target), cells.astype("f4"), strict=True)

    def test_every_version_is_read(self) -> None:
        for major in (1, 2, 3):
            with self.subTest(major=major):
                self.assert_gives(saved(sample("f8"), (major, 0)), sample("f8"))

    def test_scalars_vectors_and_empty_arrays_become_matrices(self) -> None:
        for shape in [(), (0,), (4,), (1, 4), (0, 3), (3, 0), (0, 0), (2**48, 0)]:
            with self.subTest(shape=shape):
                cells = np.full(shape, 2.5)
                self.assert_gives(saved(cells), cells.reshape((*shape, 1, 1)[:2]))

    def test_other_arrays_are_refused_for_what_they_are(self) -> None:
        wide_record = [(f"column {i}", "f8") for i in range(5000)]
        for contents, cause in [
            (saved(np.zeros(2, "c16")), "(complex)"),
            (saved(np.zeros(2, np.longdouble)), "(long double)"),
            (saved(np.zeros(2, "M8[ns]")), "(datetimes)"),
            (saved(np.zeros(2, "m8[s]")), "(timedeltas)"),
            (saved(np.zeros(2, "V2")), "(raw bytes)"),
            (saved(np.array(["text"])), "(strings)"),
            (saved(np.array([b"text"])), "(strings)"),
            (saved(np.array([None, 1])), "(Python objects)"),
            (saved(np.zeros(2, [("\u6c34", "f8")]), (3, 0)), "(structured)"),
            (saved(np.zeros(2, wide_record), (2, 0)), "(structured)"),
            (saved(np.zeros((2, 3, 1))), "3 dimensions"),
            (saved(np.zeros(2)) + saved(np.ones(2)), "second array"),
        ]:
            with self.subTest(cause=cause):
                self.assert_refused(contents, cause)

    def test_an_npz_is_refused(self) -> None:
        for arrays in ([], [np.zeros(2)]):
            archive = io.BytesIO()
            np.savez(archive, *arrays)
            self.assert_refused(archive.getvalue(), ".npz")


if __name__ == "__main__":
    unittest.main()
