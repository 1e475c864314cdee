#!/usr/bin/env python3
"""Processes that exit, fork or lose their CUDA context with a runtime in them."""

import os
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

PROGRAM = os.environ["WEIR_LIFETIMES"]
DEVICE = os.environ.get("WEIR_DEVICE", "cpu")
EXIT_RUNS = int(os.environ.get("WEIR_EXIT_RUNS", "50"))


class LifetimesTest(unittest.TestCase):
    def assert_clean(self, case, runs=1):
        def run(_):
            done = subprocess.run([PROGRAM, case, DEVICE], capture_output=True, timeout=120)
            return done.returncode, done.stderr

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(set(pool.map(run, range(runs))), {(0, b"")})

    def test_a_static_runtime_ends_quietly(self):
        self.assert_clean("static_runtime", EXIT_RUNS)

    def test_handles_outlive_their_runtime(self):
        self.assert_clean("handle_outlives_runtime", EXIT_RUNS)

    def test_exit_with_work_in_flight(self):
        self.assert_clean("exit_in_flight", EXIT_RUNS)

    def test_exit_from_another_thread(self):
        self.assert_clean("exit_from_thread", EXIT_RUNS)

    def test_exit_from_the_runtimes_own_threads(self):
        cases = ["exit_from_continuation", "exit_from_callback", "exit_from_task"]
        with ThreadPoolExecutor(len(cases)) as pool:
            list(pool.map(lambda case: self.assert_clean(case, 2), cases))

    def test_exit_with_a_live_lease(self):
        self.assert_clean("lease_outlives_exit", 8)

    @unittest.skipUnless(DEVICE == "cpu", "a GPU calls no BLAS on the host")
    def test_exit_waits_for_a_long_library_call_and_starts_no_other(self):
        self.assert_clean("exit_inside_blas")

    @unittest.skipUnless(DEVICE == "cpu", "the body runs on the host")
    def test_exit_does_not_wait_for_ever_for_a_users_body(self):
        self.assert_clean("exit_inside_users_body")

    def test_a_child_forked_before_any_runtime_can_make_one(self):
        self.assert_clean("fork_first")

    def test_a_child_forked_after_cuda_was_used_is_told_so(self):
        self.assert_clean("fork_after_use")

    def test_an_inherited_runtime_refuses_every_call(self):
        self.assert_clean("inherit_runtime")

    @unittest.skipUnless(DEVICE == "cuda", "needs a GPU")
    def test_a_ruined_context_fails_everything_with_the_first_cause(self):
        self.assert_clean("ruin_context")


if __name__ == "__main__":
    unittest.main()
