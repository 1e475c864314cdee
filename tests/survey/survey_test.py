#!/usr/bin/env python3
"""The survey has every operator, and each gives what NumPy or SciPy does."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, "bench/survey")
from cases import all_cases  # noqa: E402

# They bring cells in, and compute nothing.
NO_OPERATORS = {"FromHost"}


class SurveyTest(unittest.TestCase):
    def test_it_has_each_function_that_gives_matrices(self):
        headers = "".join(path.read_text() for path in Path("include/weir").glob("*.h"))
        declared = set(re.findall(r"^(?:Matrix|\w+Result) ([A-Z]\w*)\(", headers, re.MULTILINE))
        self.assertGreater(len(declared), 100)
        self.assertEqual(declared - NO_OPERATORS - {case.operator for case in all_cases()}, set())

    def test_each_case_agrees_with_its_peer(self):
        for seed, size in enumerate([300, 9000, 70_000]):
            flags = [f"--seed={seed}", f"--size={size}", "--repeats=1", "--threads=2", "--worst=0"]
            done = subprocess.run([sys.executable, "bench/survey/survey.py", *flags])
            self.assertEqual(done.returncode, 0)


if __name__ == "__main__":
    unittest.main()
