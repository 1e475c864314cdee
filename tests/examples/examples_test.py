#!/usr/bin/env python3
"""Runs the examples as a user would, on real data sets with known answers."""

import json
import resource
import unittest

import numpy as np
from running import DATA, DEVICE, ExampleTest, expected, needs_data, report, run


class TraceTest(ExampleTest):
    def test_a_trace_is_written_or_the_cause_is_named(self):
        report("out_of_core", "--passes=2", f"--trace={self.folder / 'trace.json'}")
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertLessEqual({"Upload", "Evict"}, {event["name"] for event in events})
        done = run("describe", f"--trace={self.folder / 'absent' / 'trace.json'}")
        self.assert_refused(done, "No such file")


class SearchTest(ExampleTest):
    def search(self, corpus, queries, *flags):
        np.save(self.folder / "queries.npy", queries)
        return ("search", self.saved(corpus), f"--queries={self.folder / 'queries.npy'}", *flags)

    def test_finds_what_numpy_finds_in_either_type_and_past_the_budget(self):
        random = np.random.default_rng(2)
        corpus, queries = random.integers(-3, 4, (30011, 100)), random.integers(-3, 4, (5, 100))
        scores = queries @ corpus.T
        best = np.argsort(-scores, axis=1, kind="stable")[:, :25]
        for dtype in ("float", "half"):
            for budget in (0, 4 << 20):
                flags = ("--k=25", f"--dtype={dtype}", f"--device_memory={budget}")
                got = report(*self.search(corpus, queries, *flags))
                self.assertEqual(got["indices"], best.tolist())
                self.assertEqual(got["scores"], np.take_along_axis(scores, best, 1).tolist())

    def test_takes_one_flat_query_and_fewer_rows_than_k(self):
        got = report(*self.search(np.eye(3), np.array([1.0, 3, 2])))
        self.assertEqual(got, {"indices": [[1, 2, 0]], "scores": [[3, 2, 1]]})
        self.assertEqual(np.shape(report("search")["indices"]), (3, 10))

    def test_names_what_is_wrong(self):
        self.assert_refused(run(*self.search(np.eye(3), np.eye(4))), "4 columns, and the data 3")
        self.assert_refused(run(*self.search(np.eye(3), np.full((1, 3), np.nan))), "NaN")
        self.assert_refused(run("search", "--k=0"), "--k must be")
        self.assert_refused(run("search", "--dtype=double"), "float or half")


class StepwiseTest(ExampleTest):
    def test_picks_what_numpy_picks_with_reuse_and_rewrites_on_and_off(self):
        random = np.random.default_rng(1)
        x = random.normal(size=(40000, 14)) @ (np.eye(14) + 0.3)
        y = x @ random.normal(size=14) + random.normal(size=40000)

        def mse(columns):
            return np.linalg.lstsq(x[:, columns], y, rcond=None)[1][0] / len(y)

        columns = []
        for _ in range(11):
            columns.append(min(set(range(14)) - set(columns), key=lambda j: mse([*columns, j])))
        errors = [mse(columns[: k + 1]) for k in range(11)]
        data = self.saved(np.column_stack([x, y]))
        for flags in ([], ["--reuse=false"], ["--reuse=false", "--rewrites=false"]):
            got = report("stepwise", data, "--select=11", *flags)
            self.assertEqual(got["columns"], columns)
            np.testing.assert_allclose(got["mse"], errors, rtol=1e-9)

    def test_passes_over_columns_that_add_nothing(self):
        a, b = np.arange(1.0, 9), np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
        got = report("stepwise", self.saved(np.column_stack([0 * a, a, a, b, 9 * a + b])))
        self.assertEqual(got["columns"], [1, 3])

    def test_names_what_is_wrong(self):
        self.assert_refused(run("stepwise", "--select=9"), "the data's 8 features")
        self.assert_refused(run("stepwise", self.saved(np.full((5, 4), np.nan))), "NaN")


class RidgeCvTest(ExampleTest):
    def on_wine(self, *flags):
        answer = expected("npy/wine_white.npy", "ridge_cv")
        got = report(
            "ridge_cv",
            f"--data={DATA / 'npy/wine_white.npy'}",
            f"--folds={answer['folds']}",
            f"--lambdas={','.join(map(str, answer['lambdas']))}",
            *flags,
        )
        np.testing.assert_allclose(got["mse"], answer["mse"], rtol=1e-8)
        self.assertEqual(got["best_lambda"], answer["lambdas"][np.argmin(answer["mse"])])
        return got

    @needs_data
    def test_matches_for_any_clients_with_reuse_on_and_off(self):
        for clients in (1, 16):
            self.assertGreater(self.on_wine(f"--clients={clients}")["reuse_hits"], 0)
            self.assertEqual(self.on_wine(f"--clients={clients}", "--reuse=false")["reuse_hits"], 0)

    @needs_data
    def test_matches_under_a_budget_smaller_than_the_work(self):
        for flags in (["--clients=1"], ["--clients=16"], ["--clients=16", "--reuse=false"]):
            got = self.on_wine("--device_memory=1500000", "--rewrites=false", *flags)
            self.assertLessEqual(got["peak_device_bytes"], 1500000)
            if "--reuse=false" not in flags:
                self.assertGreater(got["evictions"], 0)

    @needs_data
    def test_matches_under_a_budget_smaller_than_the_data(self):
        for flag in ("--clients=1", "--clients=16", "--reuse=false", "--rewrites=false"):
            got = self.on_wine("--device_memory=200000", flag)
            self.assertLessEqual(got["peak_device_bytes"], 200000)

    def test_matches_numpy_on_uneven_folds_from_a_relative_path(self):
        data = np.random.default_rng(1).normal(size=(23, 4))
        self.saved(data)
        errors = []
        for fold in range(5):
            held = np.arange(fold * 23 // 5, (fold + 1) * 23 // 5)
            x, y = np.split(np.delete(data, held, 0), [3], 1)
            beta = np.linalg.solve(x.T @ x + 2 * np.eye(3), x.T @ y)
            errors.extend(data[held, :3] @ beta - data[held, 3:])
        flags = "--data=data.npy", "--folds=5", "--lambdas=2"
        got = report("ridge_cv", *flags, BUILD_WORKING_DIRECTORY=str(self.folder))
        np.testing.assert_allclose(got["mse"], [np.mean(np.square(errors))], rtol=1e-12)

    def test_runs_without_a_file(self):
        self.assertIn("best_lambda", run("ridge_cv").stdout)

    def test_names_what_is_wrong(self):
        for flag, cause in {
            "--data=absent.npy": "absent.npy",
            "--folds=1": "--folds",
            "--clients=0": "--clients",
            "--lambdas=1,x": "'x'",
            "--device=tpu": "tpu",
            "--device_memory=100": "budget",
            "data.npy": "--data=FILE",
        }.items():
            self.assert_refused(run("ridge_cv", flag), cause)
        self.assert_refused(run("ridge_cv", self.saved(np.ones(20))), "target column")
        self.assert_refused(
            run("ridge_cv", self.saved(np.ones((20, 3))), "--lambdas=0"), "singular"
        )
        self.assert_refused(run("ridge_cv", self.saved(np.full((20, 3), np.nan))), "NaN")


class OutOfCoreTest(ExampleTest):
    def test_trains_on_more_data_than_its_budget(self):
        data = np.random.default_rng(2).normal(size=(6000, 9))
        x, labels, beta = data[:, :-1], data[:, -1] > 0, np.zeros(8)
        for _ in range(5):
            beta -= x.T @ (1 / (1 + np.exp(-x @ beta)) - labels) / len(x)
        got = report("out_of_core", self.saved(data), "--passes=5", "--device_memory=100000")
        np.testing.assert_allclose(got["coefficients"], beta, rtol=1e-10)
        self.assertLess(got["peak_device_bytes"], data.nbytes / 4)

    def test_takes_a_small_budget_by_itself(self):
        got = report("out_of_core")
        self.assertLess(got["peak_device_bytes"], got["data_bytes"])
        self.assertGreater(got["accuracy"], 0.7)


class SparseTest(ExampleTest):
    @needs_data
    def test_matches_known_answers_for_real_matrices(self):
        known = json.loads((DATA / "expected.json").read_text())
        checked = 0
        for file, examples in known.items():
            for example, answers in examples.items() if file.endswith(".mtx") else ():
                got = report(example, f"--data={DATA / file}")
                for key, answer in answers.items():
                    np.testing.assert_allclose(got[key], answer, rtol=1e-9, err_msg=file + key)
                checked += 1
        self.assertGreaterEqual(checked, 8)
        self.assert_refused(run("describe", f"--data={DATA / 'mtx/young1c.mtx'}"), "complex")

    @needs_data
    def test_conjugate_gradients_solves_a_power_network(self):
        got = report("conjugate_gradients", f"--data={DATA / 'mtx/494_bus.mtx'}")
        self.assertLessEqual(got["relative_residual"], 1e-8)
        np.testing.assert_allclose(got["x"], np.ones(494), rtol=1e-3)

    def test_conjugate_gradients_says_when_it_fails(self):
        self.assertLessEqual(report("conjugate_gradients")["iterations"], 100)
        self.assert_refused(run("conjugate_gradients", "--iterations=3"), "after 3 steps")

    def test_nmf_lowers_the_divergence_and_recovers_a_product(self):
        self.assertTrue(np.all(np.diff(report("nmf")["divergence"]) < 0))
        product = np.outer([1, 0, 2, 5], [3.0, 1, 0])
        self.assertAlmostEqual(report("nmf", self.saved(product), "--rank=1")["divergence"][-1], 0)
        self.assert_refused(run("nmf", self.saved(-product)), "negative")

    def test_als_lowers_the_loss_to_that_of_the_truncated_svd(self):
        self.assertTrue(np.all(np.diff(report("als")["loss"]) < 0))
        random = np.random.default_rng(3)
        x = random.normal(size=(300, 2)) @ random.normal(size=(2, 250))
        x += random.normal(size=x.shape)
        loss = report("als", self.saved(x), "--rank=2", "--penalty=0")["loss"][-1]
        np.testing.assert_allclose(loss, np.sum(np.linalg.svdvals(x)[2:] ** 2), rtol=1e-9)
        self.assert_refused(run("als", "--penalty=-1"), "--penalty")

    @unittest.skipUnless(DEVICE == "cpu", "CUDA's libraries take host memory of their own")
    def test_a_million_nodes_take_under_a_gigabyte(self):
        size, path = 1_000_000, self.folder / "large.mtx"
        with path.open("w") as file:
            file.write(f"%%MatrixMarket matrix coordinate real general\n{size} {size} {5 * size}\n")
            for shift in (1, 17, 4001, 90007, 500009):
                file.writelines(f"{i + 1} {(i + shift) % size + 1} 2\n" for i in range(size))
        summary = report("describe", f"--data={path}")
        self.assertEqual((summary["nonzeros"], summary["sum"]), (5 * size, 10 * size))
        np.testing.assert_allclose(report("pagerank", f"--data={path}")["ranks"], 1 / size)
        self.assertLess(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, 1e9)


class GlmTest(ExampleTest):
    def test_the_score_vanishes_at_the_weights_in_little_memory(self):
        random = np.random.default_rng(4)
        x = np.c_[random.normal(size=(100_000, 3)), np.ones(100_000)]
        truth = np.array([0.5, -0.25, 0, 0.125])
        for family, mean, draw in [
            ("poisson", np.exp, random.poisson),
            ("binomial", lambda eta: 1 / (1 + np.exp(-eta)), lambda p: random.binomial(1, p)),
        ]:
            y = draw(mean(x @ truth))
            flags = (f"--family={family}", f"--device_memory={64 << 20}")
            weights = report("glm", self.saved(np.c_[x[:, :3], y]), *flags)["weights"]
            np.testing.assert_allclose(x.T @ (y - mean(x @ weights)), 0, atol=1e-6)
            np.testing.assert_allclose(weights, truth, atol=0.03)

    def test_names_what_is_wrong(self):
        self.assertLess(report("glm")["iterations"], 50)
        self.assert_refused(run("glm", "--family=binomial"), "outside the family's range")
        self.assert_refused(run("glm", "--iterations=1"), "not converged")


class DescribeTest(ExampleTest):
    @needs_data
    def test_matches_known_and_certified_answers(self):
        # numacc4's inputs do not fit a double exactly.
        for name, tolerance in {"wine_white": 1e-8, "mavro": 1e-8, "numacc4": 1e-7}.items():
            got = report("describe", f"--data={DATA / 'npy' / name}.npy")
            for key, answer in expected(f"npy/{name}.npy", "describe").items():
                np.testing.assert_allclose(got[key], answer, rtol=tolerance, err_msg=key)

    @needs_data
    def test_matches_under_a_budget_smaller_than_the_data(self):
        got = report("describe", f"--data={DATA / 'npy/wine_white.npy'}", "--device_memory=200000")
        for key, answer in expected("npy/wine_white.npy", "describe").items():
            np.testing.assert_allclose(got[key], answer, rtol=1e-8, err_msg=key)

    def test_takes_integers_in_fortran_order(self):
        got = report("describe", self.saved(np.asfortranarray([[0, 2], [4, -6], [8, 1]])))
        self.assertEqual([got[key] for key in ("nonzeros", "sum", "min", "max")], [5, 9, -6, 8])
        self.assertEqual((got["col_means"], got["col_sds"][0]), ([4, -1], 4))

    def test_refuses_an_empty_matrix(self):
        self.assert_refused(run("describe", self.saved(np.ones((0, 3)))), "no cells")


class LeastSquaresTest(ExampleTest):
    @needs_data
    def test_matches_certified_coefficients(self):
        for name in ("longley", "norris", "wampler1"):
            got = report("least_squares", f"--data={DATA / 'npy' / name}.npy")
            answer = expected(f"npy/{name}.npy", "least_squares")["coefficients"]
            np.testing.assert_allclose(got["coefficients"], answer, rtol=1e-8)

    def test_names_a_dependent_column(self):
        self.assert_refused(run("least_squares", self.saved(np.ones((9, 3)))), "column 2")
        self.assert_refused(run("least_squares", self.saved(np.ones(9))), "target column")


if __name__ == "__main__":
    unittest.main()
