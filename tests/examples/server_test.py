#!/usr/bin/env python3
"""Starts the example server on a free loopback port, and sends it real requests."""

import http.client
import json
import os
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

SERVER = Path(os.environ["WEIR_EXAMPLES"]).resolve() / "server"
DEVICE = os.environ.get("WEIR_DEVICE", "cpu")


def weights(seed):
    random = np.random.default_rng(seed)
    return {"hidden": random.normal(size=(8, 24)), "items": random.normal(size=(24, 50))}


class ServerTest(unittest.TestCase):
    def start(self, *flags):
        command = [SERVER, f"--device={DEVICE}", "--port=0", *flags]
        server = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(lambda: self.assertEqual(server.wait(60), 0))
        self.addCleanup(server.terminate)
        self.port = int(server.stdout.readline().rsplit(":", 1)[1])

    def send(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        if isinstance(body, dict):
            body = json.dumps(body, default=np.ndarray.tolist)
        connection.request(method, path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def test_no_answer_mixes_two_versions_of_the_weights(self):
        self.start()
        self.assertEqual(self.send("PUT", "/weights", weights(2)), (200, {"version": 2}))

        def act(i):
            if i % 40 == 20:
                return swapper.submit(swap).result()
            query = np.random.default_rng(i).normal(size=8)
            status, answer = self.send("POST", "/score", {"query": query, "k": 5})
            self.assertEqual(status, 200, answer)
            model = weights(answer["version"])
            scores = np.maximum(query @ model["hidden"], 0) @ model["items"]
            self.assertEqual(answer["items"], np.argsort(-scores)[:5].tolist())
            np.testing.assert_allclose(answer["scores"], scores[answer["items"]], rtol=1e-10)
            return answer["version"]

        def swap():
            version = next(versions)
            self.assertEqual(
                self.send("PUT", "/weights", weights(version))[1], {"version": version}
            )

        versions = iter(range(3, 100))
        with ThreadPoolExecutor(1) as swapper, ThreadPoolExecutor(4) as clients:
            seen = set(clients.map(act, range(400))) - {None}
        self.assertGreater(len(seen), 2)

        status, text = self.send("GET", "/metrics")
        metrics = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
        self.assertGreater(int(metrics["weir_routines_total"]), 100)
        self.assertGreaterEqual(int(metrics['weir_label_steps_total{label="score"}']), 390)
        self.assertEqual((status, self.send("GET", "/health")), (200, (200, {})))

    def test_a_bad_request_is_told_why_and_changes_nothing(self):
        self.start()
        good = {"query": [1] * 8, "k": 3}
        before = self.send("POST", "/score", good)
        self.assertEqual((before[0], len(before[1]["items"])), (200, 3))
        for method, path, body, cause in [
            ("POST", "/score", b'{"query": \xff', "parse error"),
            ("POST", "/score", {"k": 3}, "query"),
            ("POST", "/score", good | {"query": [1, 2]}, "1x2"),
            ("POST", "/score", good | {"query": ["a"]}, "must be number"),
            ("POST", "/score", good | {"k": 1001}, "TopK"),
            ("POST", "/score", good | {"k": 1.5}, "whole number"),
            ("PUT", "/weights", {"hidden": [[1, 2], [3]], "items": [[1]]}, "one length"),
            ("PUT", "/weights", {"hidden": [[1, 2]], "items": [[1]]}, "MatMul"),
        ]:
            status, answer = self.send(method, path, body)
            self.assertEqual(status, 400, body)
            self.assertIn(cause, answer["error"])
        self.assertEqual(self.send("POST", "/score", good), before)

    def test_a_late_score_is_a_timeout(self):
        self.start("--deadline=0")
        self.assertEqual(self.send("POST", "/score", {"query": [1] * 8, "k": 3})[0], 504)

    def test_a_port_that_is_taken_is_refused(self):
        self.start()
        command = [SERVER, "--device=cpu", f"--port={self.port}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        self.assertEqual(done.returncode, 1)
        self.assertIn("cannot listen on port", done.stderr)


if __name__ == "__main__":
    unittest.main()
