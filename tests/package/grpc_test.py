"""Usage: grpc_test.py SERVER MODEL

Calls the gRPC example on loopback. The modules of search.proto must be on the path.
"""

import os
import random
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import grpc
import search_pb2 as messages

SERVER, MODEL = sys.argv[1:3]
REPLIES = {"Embed": messages.Embeddings, "Add": messages.Ids, "Search": messages.Hits}


def sentences(*lengths):
    draw = random.Random(sum(lengths))
    tokens = ([draw.randrange(1000, 30000) for _ in range(length)] for length in lengths)
    return messages.Sentences(sentences=[{"tokens": each} for each in tokens])


class GrpcTest(unittest.TestCase):
    def setUp(self):
        # On two cores, where a call can be made to last.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        server = subprocess.Popen(
            [SERVER, f"--model={MODEL}", "--port=0"],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.log = self.enterContext(server).stderr
        self.addCleanup(lambda: self.assertEqual(server.wait(120), 0))
        self.addCleanup(server.terminate)
        address = server.stdout.readline().split()[-1]
        self.channel = self.enterContext(
            grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        )

    def method(self, name):
        return self.channel.unary_unary(
            f"/search.Index/{name}",
            lambda request: request.SerializeToString(),
            REPLIES[name].FromString,
        )

    def failure(self, name, request, **options):
        with self.assertRaises(grpc.RpcError) as raised:
            self.method(name)(request, **options)
        return raised.exception

    def test_searches_from_many_clients_rank_as_the_embeddings_do(self):
        added = sentences(*range(3, 40))
        query = messages.Query(sentence=added.sentences[0], k=5)
        self.assertEqual(self.method("Search")(query).ids, [])
        self.assertEqual(self.method("Add")(added).ids, list(range(37)))
        vectors = [each.numbers for each in self.method("Embed")(added).embeddings]

        def search(i):
            hits = self.method("Search")(messages.Query(sentence=added.sentences[i], k=5))
            cosines = [sum(map(float.__mul__, vectors[i], other)) for other in vectors]
            self.assertEqual(hits.ids, sorted(range(37), key=lambda j: -cosines[j])[:5])
            self.assertEqual(hits.ids[0], i)
            self.assertAlmostEqual(hits.cosines[1], cosines[hits.ids[1]], places=5)

        with ThreadPoolExecutor(8) as clients:
            list(clients.map(search, range(37)))
        query.k = 1000
        self.assertEqual(len(self.method("Search")(query).ids), 37)

    def test_a_bad_call_is_told_why(self):
        for request, cause in [
            (sentences(), "not empty"),
            (sentences(4, 0), "not empty"),
            (sentences(*[512] * 129), "at most 65536"),
            (sentences(513), "index 512"),
            (messages.Sentences(sentences=[{"tokens": [5, -1]}]), "index -1"),
        ]:
            error = self.failure("Add", request)
            self.assertEqual(error.code(), grpc.StatusCode.INVALID_ARGUMENT)
            self.assertIn(cause, error.details())
        self.assertEqual(self.method("Add")(sentences(4)).ids, [0])

    def test_a_deadline_ends_the_request_in_weir(self):
        error = self.failure("Add", sentences(*[512] * 128), timeout=2)
        self.assertEqual(error.code(), grpc.StatusCode.DEADLINE_EXCEEDED)
        self.assertIn("Add: DEADLINE_EXCEEDED", self.log.readline())
        self.assertEqual(self.method("Add")(sentences(4)).ids, [0])

    def test_a_cancelled_call_ends_the_request_in_weir(self):
        self.method("Embed")(sentences(4))
        call = self.method("Add").future(sentences(*[512] * 128))
        time.sleep(1)
        self.assertTrue(call.cancel())
        self.assertIn("Add: CANCELLED", self.log.readline())
        self.assertEqual(self.method("Add")(sentences(4)).ids, [0])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
