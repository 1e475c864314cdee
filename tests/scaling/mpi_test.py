#!/usr/bin/env python3
"""Runs the collectives' tests and ridge_cv_mpi with several ranks, on loopback."""

import json
import os
import subprocess
import unittest
from collections.abc import Sequence

import numpy as np
from running import DATA, DEVICE, EXAMPLES, ExampleTest, expected, needs_data

MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"),
    *("--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated"),
]
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}


def mpirun(arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*MPIRUN, *arguments],
        capture_output=True,
        text=True,
        timeout=200,
        env=os.environ | LOOPBACK,
    )


def launch(program, common, ranks):
    """Each of `ranks` is that rank's own flags."""
    command = []
    for own in ranks:
        command += ["-n", "1", program, f"--device={DEVICE}", *common, *own, ":"]
    return mpirun(command[:-1])


class CollectivesTest(unittest.TestCase):
    def test_pass_on_one_two_and_three_ranks(self):
        for ranks in (1, 2, 3):
            flags = ["--expect_nccl"] if DEVICE == "cuda" and ranks == 1 else []
            done = launch(os.environ["WEIR_COLLECTIVES"], flags, [[]] * ranks)
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            self.assertEqual(done.stdout.count("[  PASSED  ]"), ranks)


@unittest.skipUnless(DEVICE == "cpu", "the faults are injected in place of a GPU")
class RankFailuresTest(unittest.TestCase):
    def run_cases(self, cases: str, *options: str) -> subprocess.CompletedProcess[str]:
        program = os.environ["WEIR_RANK_FAILURES"]
        return mpirun([*options, "-n", "3", program, f"--gtest_filter={cases}"])

    def test_a_fault_in_mpi_or_nccl_reaches_every_rank(self) -> None:
        done = self.run_cases("*FailureTest.*:CardPlaceTest.*")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertEqual(done.stdout.count("[  PASSED  ]"), 3)

    def test_the_others_get_an_error_when_a_rank_is_gone(self) -> None:
        for case, survivors in (
            ("ARankThatNeverArrives", 3),
            ("ARankThatDies", 2),
            ("ARankThatExits", 2),
            ("ARankThatFinalizes", 3),
        ):
            with self.subTest(case):
                # Without this option, mpirun would end the others first.
                done = self.run_cases(f"RankExitTest.{case}*", "--enable-recovery")
                self.assertEqual(
                    done.stdout.count("survived"), survivors, done.stdout + done.stderr
                )
                self.assertNotIn("Process received signal", done.stderr)


class RidgeCvMpiTest(ExampleTest):
    def mse(self, common, ranks):
        done = launch(EXAMPLES / "ridge_cv_mpi", ["--json", *common], ranks)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["mse"]

    def check_wine(self, *ranks):
        answer = expected("npy/wine_white.npy", "ridge_cv")
        flags = [
            f"--data={DATA / 'npy/wine_white.npy'}",
            f"--folds={answer['folds']}",
            f"--lambdas={','.join(map(str, answer['lambdas']))}",
        ]
        np.testing.assert_allclose(self.mse(flags, ranks), answer["mse"], rtol=1e-8)

    @needs_data
    def test_matches_on_one_two_and_three_ranks(self):
        for ranks in (1, 2, 3):
            self.check_wine(*[[]] * ranks)

    @needs_data
    def test_matches_when_budgets_and_caches_differ(self):
        self.check_wine(["--device_memory=100000"], ["--reuse=false"], ["--rewrites=false"])

    @needs_data
    def test_matches_when_a_rank_has_no_rows(self):
        self.check_wine(["--share=0"], [])
        self.check_wine(["--share=3"], ["--share=0"], ["--device_memory=100000"])

    def test_generated_data_gives_one_answer_however_it_is_shared(self):
        alone = self.mse(["--clients=1"], [[]])
        np.testing.assert_allclose(self.mse([], [["--share=5"], ["--share=0"], []]), alone, 1e-10)

    def test_one_ranks_bad_file_or_flag_ends_them_all(self):
        good = self.saved(np.random.default_rng(1).normal(size=(20, 3)))
        for flag, cause in (
            (f"--data={self.folder / 'absent.npy'}", "absent.npy"),
            ("--folds=1", "--folds"),
            ("--device=tpu", "--device"),
        ):
            self.assert_refused(launch(EXAMPLES / "ridge_cv_mpi", [good], [[], [flag]]), cause)


if __name__ == "__main__":
    unittest.main()
