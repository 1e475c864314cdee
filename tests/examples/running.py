"""What the tests of the examples share."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

EXAMPLES = Path(os.environ["WEIR_EXAMPLES"]).resolve()
DEVICE = os.environ.get("WEIR_DEVICE", "cpu")
DATA = Path(os.environ["WEIR_TEST_DATA"])

needs_data = unittest.skipUnless(DATA.is_dir(), f"no data sets in {DATA}")


def run(example, *flags, **variables):
    command = [EXAMPLES / example, f"--device={DEVICE}", *flags]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=200, env=os.environ | variables
    )


def report(example, *flags, **variables):
    done = run(example, "--json", *flags, **variables)
    assert done.returncode == 0 and done.stderr == "", done.stderr
    return json.loads(done.stdout)


def expected(file, example):
    return json.loads((DATA / "expected.json").read_text())[file][example]


class ExampleTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def saved(self, array):
        np.save(self.folder / "data.npy", array)
        return f"--data={self.folder / 'data.npy'}"

    def assert_refused(self, done, cause):
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn(cause, done.stderr)
