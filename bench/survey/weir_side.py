"""Runs the survey's cases on Weir, through library.cc."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from operands import TYPES, Operand


class Weir:
    def __init__(self, library: Path, is_on_gpu: bool, threads: int) -> None:
        self.library = ctypes.CDLL(str(library))
        self.result_bytes = 0
        self.call("SurveyStart", int(is_on_gpu), threads)

    def call(self, name: str, *arguments: Any) -> None:
        def converted(argument: Any) -> Any:
            if isinstance(argument, np.ndarray):
                return ctypes.c_void_p(argument.ctypes.data)
            return ctypes.c_int64(argument) if isinstance(argument, int) else argument

        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p
        if error := function(*map(converted, arguments)):
            raise RuntimeError(error.decode())

    def load(self, operands: list[Operand]) -> None:
        self.call("SurveyClear")
        for operand in operands:
            dtype, cells = list(TYPES).index(operand.dtype), operand.cells
            if operand.is_sparse:
                arrays = cells.indptr.astype(np.int64), cells.indices.astype(np.int64)
                self.call("SurveyAddSparse", dtype, *cells.shape, *arrays, cells.data.astype(float))
            else:
                given = list(TYPES.values()).index(cells.dtype.type)
                self.call("SurveyAddDense", dtype, *cells.shape, given, np.ascontiguousarray(cells))

    def run(self, operator: str, numbers: list[int]) -> float:
        """Gives the seconds that it took."""
        seconds, size = np.zeros(1), np.zeros(1, np.int64)
        whole = np.array(numbers, np.int64)
        self.call("SurveyRun", operator.encode(), whole, len(whole), seconds, size)
        self.result_bytes = int(size[0])
        return float(seconds[0])

    def sample(self, step: int, count: int) -> Any:
        cells = np.zeros(count)
        self.call("SurveySample", step, count, cells)
        return cells
