#!/usr/bin/env python3
"""Checks the learning examples against other methods, written in NumPy."""

import subprocess
import unittest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from running import DATA, DEVICE, EXAMPLES, ExampleTest, needs_data, report, run


def clouds():
    random = np.random.default_rng(1)
    labels = random.choice([-1.0, 2.5, 7.0], 600)
    points = random.normal(size=(600, 3)) * [1, 100, 1] + np.outer(labels, [0.5, -20, 0]) + 1e4
    return np.column_stack([points, np.full(600, 0.1), labels])


def design(data):
    features, classes = data[:, :-1], np.unique(data[:, -1])
    deviation = np.where(np.ptp(features, axis=0) > 0, features.std(0), np.inf)
    x = np.column_stack([(features - features.mean(0)) / deviation, np.ones(len(data))])
    return x, (data[:, -1:] == classes).astype(float)


def newton_logistic(x, y, penalty):
    classes, size = y.shape[1], y.shape[1] * x.shape[1]
    w = np.zeros((classes, x.shape[1]))
    for _ in range(20):
        p = np.exp(x @ w.T)
        p /= p.sum(1, keepdims=True)
        slopes = p[:, :, None] * (np.eye(classes) - p[:, None, :])
        hessian = np.einsum("nab,ni,nj->aibj", slopes, x, x, optimize=True).reshape(
            size, size
        ) / len(x)
        gradient = (p - y).T @ x / len(x) + penalty * w
        w -= np.linalg.solve(hessian + penalty * np.eye(size), gradient.ravel()).reshape(w.shape)
    return w


def active_set_svm(x, y, penalty):
    """The best weights are a ridge regression on the rows that lie inside their own margin."""
    ridge = penalty * len(x) / 2 * np.eye(x.shape[1])
    weights = np.zeros((y.shape[1], x.shape[1]))
    for w, signs in zip(weights, 2 * y.T - 1, strict=True):
        for _ in range(30):
            inside = signs * (x @ w) < 1
            w[:] = np.linalg.solve(x[inside].T @ x[inside] + ridge, x[inside].T @ signs[inside])
    return weights


class ClassifierTest(ExampleTest):
    def check(self, data):
        x, y = design(data)
        for example, method in [("logistic", newton_logistic), ("svm", active_set_svm)]:
            answer, w = report(example, self.saved(data), "--penalty=0.01"), method(x, y, 0.01)
            np.testing.assert_allclose(answer["weights"], w.ravel(), atol=1e-5)
            self.assertEqual(answer["classes"], np.unique(data[:, -1]).tolist())
            self.assertAlmostEqual(
                answer["accuracy"], np.mean((x @ w.T).argmax(1) == y.argmax(1)), 3
            )

    def test_both_reach_the_optimum_with_odd_labels_scales_and_a_constant_column(self):
        self.check(clouds())

    @needs_data
    def test_both_reach_the_optimum_on_wine(self):
        self.check(np.load(DATA / "npy/wine_white.npy"))

    def test_a_long_run_shows_progress(self):
        command = [
            EXAMPLES / "logistic",
            f"--device={DEVICE}",
            "--tolerance=0",
            "--iterations=1000000",
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            line = process.stderr.readline()
            process.kill()
        self.assertRegex(line, r"^step \d+: largest gradient ")


class KMeansTest(ExampleTest):
    def test_it_follows_lloyds_method_far_from_the_origin(self):
        x = clouds() + 1e8
        centres = x[:: len(x) // 4]
        for _ in range(300):
            distances = ((x[:, None] - centres) ** 2).sum(2)
            centres = np.array([x[distances.argmin(1) == k].mean(0) for k in range(4)])
        answer = report("kmeans", self.saved(x), "--clusters=4")
        np.testing.assert_allclose(answer["centres"], centres.ravel(), rtol=1e-13)
        np.testing.assert_allclose(answer["inertia"], distances.min(1).sum(), rtol=1e-9)
        self.assertEqual(answer["sizes"], np.bincount(distances.argmin(1)).tolist())

    def test_a_centre_without_rows_stays(self):
        answer = report("kmeans", self.saved(np.full((4, 1), 5.0)), "--clusters=2")
        self.assertEqual((answer["centres"], answer["sizes"]), ([5, 5], [4, 0]))


class PcaTest(ExampleTest):
    def test_it_matches_the_singular_value_decomposition(self):
        x = clouds()
        _, s, vt = np.linalg.svd(x - x.mean(0), full_matrices=False)
        answer = report("pca", self.saved(x), "--components=3")
        np.testing.assert_allclose(answer["variances"], s[:3] ** 2 / (len(x) - 1), rtol=1e-9)
        np.testing.assert_allclose(answer["shares"], s[:3] ** 2 / (s**2).sum(), rtol=1e-9)
        np.testing.assert_allclose(
            abs(np.reshape(answer["components"], (3, -1)) @ vt[:3].T), np.eye(3), atol=1e-9
        )


class FeaturesTest(ExampleTest):
    @staticmethod
    def layer(x, count):
        filters = np.sin(np.arange(count * x.shape[1] * 9.0) ** 2).reshape(count, -1, 3, 3)
        patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
        return np.einsum("ncijrs,kcrs->nkij", patches, filters).clip(0)

    def test_three_heads_are_right_and_share_one_trunk(self):
        data = np.random.default_rng(2).normal(size=(200, 65))
        edges = (
            self.layer(data[:, :-1].reshape(-1, 1, 8, 8), 4).reshape(-1, 4, 4, 2, 4, 2).max((3, 5))
        )
        trunk, y = self.layer(edges, 8), data[:, -1] - data[:, -1].mean()
        quarters = trunk.reshape(-1, 8, 2, 2, 2, 2).mean((3, 5)).reshape(200, -1)
        errors = []
        for features in (trunk.max((2, 3)), trunk.mean((2, 3)), quarters):
            x = features - features.mean(0)
            beta = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
            errors.append(np.mean((x @ beta - y) ** 2))
        for flag, convolutions in [("--reuse=true", 2), ("--reuse=false", 6)]:
            answer = report("features", self.saved(data), flag)
            np.testing.assert_allclose(answer["mse"], errors, rtol=1e-9)
            self.assertEqual(answer["convolutions"], convolutions)


class EveryExampleTest(ExampleTest):
    names = ("logistic", "svm", "kmeans", "pca", "features")

    def test_it_runs_on_its_own_data(self):
        for name in ("logistic", "svm"):
            self.assertGreater(report(name)["accuracy"], 0.95)
        np.testing.assert_allclose(report("kmeans")["sizes"], 1000, rtol=0.05)
        self.assertGreater(report("pca")["variances"][0], 2)
        self.assertLess(max(report("features")["mse"]), 0.2)

    def test_bad_input_is_named(self):
        for name in self.names:
            self.assert_refused(run(name, self.saved(np.full((5, 17), np.nan))), "NaN")
        for name, flag, cause in [
            ("svm", "--penalty=0", "--penalty"),
            ("logistic", self.saved(np.ones((5, 3))), "distinct values"),
            ("kmeans", "--clusters=9999", "--clusters"),
            ("pca", "--components=0", "--components"),
            ("features", self.saved(np.ones((5, 3))), "square image"),
        ]:
            self.assert_refused(run(name, flag), cause)


if __name__ == "__main__":
    unittest.main()
