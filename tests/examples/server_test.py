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
            np.testing.assert_allclose(answer["scores"], scores[answer["items"]], atol=1e-4)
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

    def test_each_answer_is_that_of_one_version_while_items_change(self):
        self.start("--items=0", "--width=6")
        query = {"query": [1] * 6, "k": 5}
        self.assertEqual(self.send("POST", "/query", query)[1]["items"], [])
        random = np.random.default_rng(1)
        versions = [{}, {}]  # By the number of changes: each id's vector and tag.

        def change(turn):
            items = dict(versions[-1])
            count = 150 if turn % 3 == 0 else 20  # The table has to grow.
            ids = random.permutation(list(items))[:count].tolist()
            rows = {"vectors": random.integers(-3, 4, (count, 6))}
            rows["tags"] = random.integers(0, 99, count)
            method = ["POST", "PUT", "DELETE"][turn % 3]
            status, answer = self.send(method, "/items", rows | {"ids": ids})
            self.assertEqual((status, answer.get("changes")), (200, len(versions)), answer)
            self.assertFalse(set(answer["ids"]) & set(items))
            items |= zip(answer["ids"] or ids, zip(*rows.values(), strict=True), strict=True)
            for gone in ids if method == "DELETE" else []:
                del items[gone]
            versions.append(items)

        def act(i):
            if i % 10 == 0:
                return writer.submit(lambda: change(len(versions) - 2)).result()
            vector = np.random.default_rng(i).integers(-3, 4, 6)
            request = {"query": vector, "k": 5} | ({"tag": i % 99} if i % 2 else {})
            return request, self.send("POST", "/query", request)[1]

        with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(4) as clients:
            answers = [pair for pair in clients.map(act, range(300)) if pair is not None]
        self.assertGreater(len(versions[-1]), 1024)
        for request, answer in answers:
            best = sorted(
                (-vector @ request["query"], item)
                for item, (vector, tag) in versions[answer["changes"]].items()
                if request.get("tag", tag) == tag
            )[:5]
            self.assertEqual(answer["items"], [item for _, item in best])
            self.assertEqual(answer["scores"], [-score for score, _ in best])

        self.assertEqual(
            self.send("PUT", "/items", {"ids": [item := max(versions[-1])], "tags": [-1]})[0], 200
        )
        answer = self.send("POST", "/query", query | {"tag": -1, "k": 10**9})[1]
        self.assertEqual(
            (answer["items"], answer["scores"]), ([item], [sum(versions[-1][item][0])])
        )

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
            ("POST", "/score", good | {"k": -1}, "TopK"),
            ("POST", "/score", good | {"k": 1.5}, "whole number"),
            ("PUT", "/weights", {"hidden": [[1, 2], [3]], "items": [[1]]}, "one length"),
            ("PUT", "/weights", {"hidden": [[1, 2]], "items": [[1]]}, "MatMul"),
            ("POST", "/query", good, "1x8"),
            ("POST", "/items", {"vectors": [[1, 2]]}, "must be 1x64"),
            ("POST", "/items", {"vectors": [[1e39] * 64]}, "too large"),
            ("POST", "/items", {"vectors": [[1] * 64], "tags": [1, 2]}, "must be 1x1"),
            ("POST", "/items", {"vectors": [[1] * 64], "tags": [2**63]}, "whole number"),
            ("PUT", "/items", {"ids": [1]}, "vectors or tags"),
            ("DELETE", "/items", {"ids": [1, 1]}, "erased twice"),
            ("DELETE", "/items", {"ids": [0.5]}, "whole number"),
        ]:
            status, answer = self.send(method, path, body)
            self.assertEqual(status, 400, body)
            self.assertIn(cause, answer["error"])
        self.assertEqual(
            self.send("DELETE", "/items", {"ids": [before[1]["items"][0], 1000]})[0], 404
        )
        self.assertEqual(self.send("POST", "/score", good), before)

    def test_a_long_body_that_is_called_a_form_is_served(self):
        self.start()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        self.addCleanup(connection.close)
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        connection.request("POST", "/items", json.dumps({"vectors": [[0.125] * 64] * 100}), form)
        self.assertEqual(json.load(connection.getresponse())["ids"], list(range(1000, 1100)))
        self.assertEqual(self.send("GET", "/nowhere"), (404, {"error": "Not Found"}))

    def test_many_clients_are_served_while_all_keep_their_connections(self):
        self.start()
        clients = [
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=60) for _ in range(100)
        ]
        for client in clients:
            self.addCleanup(client.close)
            client.connect()
        # A server that made some wait would first have to drop the others.
        for client in clients * 2:
            client.request("GET", "/health")
            self.assertEqual(json.load(client.getresponse()), {})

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
