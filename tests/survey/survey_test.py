#!/usr/bin/env python3
"""The survey has every operator, and each gives what NumPy or SciPy does."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, "bench/survey")
from cases import all_cases  # noqa: E402
from numpy_peer import NumPy  # noqa: E402
from survey import Survey  # noqa: E402
from weir_side import Weir  # noqa: E402

# They bring cells in, and compute nothing.
NO_OPERATORS = {"FromHost"}
OPTIONAL_HEADERS = {"dnn.h", "distributed.h"}


class SurveyTest(unittest.TestCase):
    def test_it_has_each_function_that_gives_matrices(self):
        paths = [
            path for path in Path("include/weir").iterdir() if path.name not in OPTIONAL_HEADERS
        ]
        headers = "".join(path.read_text() for path in paths)
        declared = set(re.findall(r"^(?:Matrix|\w+Result) ([A-Z]\w*)\(", headers, re.MULTILINE))
        self.assertGreater(len(declared), 100)
        self.assertEqual(declared - NO_OPERATORS - {case.operator for case in all_cases()}, set())

    def test_each_case_agrees_with_its_peer(self):
        for seed, size in enumerate([300, 9000, 70_000]):
            flags = [f"--seed={seed}", f"--size={size}", "--repeats=1", "--threads=2", "--worst=0"]
            done = subprocess.run([sys.executable, "bench/survey/survey.py", *flags])
            self.assertEqual(done.returncode, 0)

    def test_a_result_that_differs_is_a_failure(self):
        class Mistaken(NumPy):
            def function(self, operator, *others):
                return super().function("Cos" if operator == "Sin" else operator, *others)

        weir = Weir(Path(os.environ["WEIR_SURVEY"]).resolve(), False, 1)
        survey = Survey(weir, Mistaken(), seed=1, size=300, repeats=1)
        cases = {str(case): case for case in all_cases()}
        self.assertIn("the results differ", survey.run(cases["Sin/dense/float"])["error"])
        self.assertNotIn("error", survey.run(cases["Cos/dense/float"]))


if __name__ == "__main__":
    unittest.main()
