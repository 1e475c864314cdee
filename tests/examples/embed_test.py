#!/usr/bin/env python3
"""Checks the embed example against BERT written in NumPy, in double."""

import json
import math
import os
import subprocess
import unittest
from pathlib import Path

import numpy as np
from running import ExampleTest, report, run

TYPES = {"F16": np.float16, "F32": np.float32, "I64": np.int64}
TOLERANCES = {"float": 1e-5, "half": 5e-3}


def read_tensors(path):
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    tensors = {}
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = (start + offset for offset in entry["data_offsets"])
            cells = np.frombuffer(data[begin:end], TYPES[entry["dtype"]])
            tensors[name] = cells.reshape(entry["shape"])
    return tensors


def write_tensors(path, tensors):
    codes = {np.dtype(kind): code for code, kind in TYPES.items()}
    header, cells = {}, b""
    for name, tensor in tensors.items():
        offsets = [len(cells), len(cells) + tensor.nbytes]
        header[name] = dict(dtype=codes[tensor.dtype], shape=tensor.shape, data_offsets=offsets)
        cells += tensor.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + cells)


def reference(config, tensors, ids):
    """The embedding of each row of `ids`."""
    w = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
    erf = np.vectorize(math.erf, otypes=[float])

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        spread = np.sqrt(x.var(1, keepdims=True) + config["layer_norm_eps"])
        z = (x - x.mean(1, keepdims=True)) / spread
        return z * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    def layer(x, name):
        q, k, v = (
            dense(x, f"{name}.attention.self.{part}")
            .reshape(len(x), config["num_attention_heads"], -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2])
        weights = np.exp(scores - scores.max(2, keepdims=True))
        mixed = (weights / weights.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = norm(x + dense(mixed, f"{name}.attention.output.dense"), f"{name}.attention.output")
        inner = dense(x, f"{name}.intermediate.dense")
        inner *= (1 + erf(inner / math.sqrt(2))) / 2
        return norm(x + dense(inner, f"{name}.output.dense"), f"{name}.output")

    def embed(row):
        positions = np.flatnonzero(row)
        indices = {"word": row[positions], "position": positions, "token_type": 0}
        x = sum(w[f"embeddings.{table}_embeddings.weight"][i] for table, i in indices.items())
        x = norm(x, "embeddings")
        for i in range(config["num_hidden_layers"]):
            x = layer(x, f"encoder.layer.{i}")
        return x.mean(0) / np.linalg.norm(x.mean(0))

    return np.array([embed(row) for row in ids])


def sentences(lengths, words):
    ids = np.zeros((len(lengths), max(lengths)), np.int64)
    for row, length in zip(ids, lengths, strict=True):
        row[:length] = np.random.default_rng(length).integers(1, words, length)
    return ids


class RealModelTest(ExampleTest):
    def model(self):
        if "WEIR_MODEL" in os.environ:
            return Path(os.environ["WEIR_MODEL"])
        if "WEIR_DOWNLOAD_MODEL" not in os.environ:
            self.skipTest("WEIR_MODEL names no folder")
        command = [os.environ["WEIR_DOWNLOAD_MODEL"], "sentence-transformers/all-MiniLM-L6-v2"]
        return Path(subprocess.check_output(command, text=True).strip())

    def test_minilm_matches_the_reference_for_2_to_512_tokens(self):
        folder = self.model()
        config = json.loads((folder / "config.json").read_text())
        tensors = read_tensors(folder / "model.safetensors")
        lengths = [2, 512, 3, 17, 64, 129, 301]
        ids = sentences(lengths, len(tensors["embeddings.word_embeddings.weight"]))
        ids[:, 0], ids[range(len(ids)), np.subtract(lengths, 1)] = 101, 102  # [CLS] and [SEP].
        expected = reference(config, tensors, ids)
        for dtype, tolerance in TOLERANCES.items():
            for count in (1, len(ids)):
                flags = f"--model={folder}", f"--dtype={dtype}", self.saved(ids[:count])
                error = np.abs(report("embed", *flags)["embeddings"] - expected[:count]).max()
                print(f"MiniLM in {dtype}, {count} of the sentences: off by {error:.1e}")
                self.assertLess(error, tolerance)


class SmallModelTest(ExampleTest):
    """Its sizes are odd, and its weights large enough for attention to be far from even."""

    def setUp(self):
        super().setUp()
        width, inner = 39, 70
        self.config = {
            "hidden_size": width,
            "num_attention_heads": 3,
            "intermediate_size": inner,
            "num_hidden_layers": 2,
            "vocab_size": 50,
            "max_position_embeddings": 40,
            "layer_norm_eps": 1e-3,
        }
        rows = {"word": 50, "position": 40, "token_type": 2}
        shapes = {f"embeddings.{table}_embeddings.weight": (n, width) for table, n in rows.items()}
        parts = {"embeddings.LayerNorm": (width,)}
        for layer in ("encoder.layer.0", "encoder.layer.1"):
            for name in ("self.query", "self.key", "self.value", "output.dense"):
                parts[f"{layer}.attention.{name}"] = (width, width)
            parts[f"{layer}.intermediate.dense"] = (inner, width)
            parts[f"{layer}.output.dense"] = (width, inner)
            for name in ("attention.output", "output"):
                parts[f"{layer}.{name}.LayerNorm"] = (width,)
        for name, shape in parts.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        random = np.random.default_rng(1)
        self.tensors = {
            name: random.normal(name.endswith("Norm.weight"), 0.2, shape).astype(np.float32)
            for name, shape in shapes.items()
        }
        self.ids = sentences([5, 40, 1, 23], 50)
        write_tensors(self.folder / "model.safetensors", self.tensors)

    def flags(self, ids, **changes):
        (self.folder / "config.json").write_text(json.dumps(self.config | changes))
        return f"--model={self.folder}", self.saved(ids)

    def check(self, ids, *flags, tolerance=1e-5):
        embeddings = report("embed", *self.flags(ids), *flags)["embeddings"]
        expected = reference(self.config, self.tensors, ids)
        np.testing.assert_allclose(embeddings, expected, rtol=0, atol=tolerance)

    def test_it_matches_the_reference_wherever_the_padding_is(self):
        for dtype, tolerance in TOLERANCES.items():
            self.check(self.ids, f"--dtype={dtype}", tolerance=tolerance)
        self.check(self.ids[:, ::-1].astype(np.int32))
        self.check(np.pad(self.ids, [(0, 0), (0, 30)]))

    def test_a_small_budget_takes_the_sentences_a_few_at_a_time(self):
        self.check(sentences(list(range(1, 41)) * 3, 50), "--device_memory=400000")

    def test_shards_of_halves_with_a_prefix_and_old_names_are_read(self):
        (self.folder / "model.safetensors").unlink()
        self.tensors = {name: tensor.astype(np.float16) for name, tensor in self.tensors.items()}
        shards = {"first.safetensors": {}, "second.safetensors": {}}
        for i, (name, tensor) in enumerate(self.tensors.items()):
            old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
            shards[list(shards)[i % 2]][f"bert.{old}"] = tensor
        for file, tensors in shards.items():
            write_tensors(self.folder / file, tensors)
        index = {"weight_map": {name: file for file, names in shards.items() for name in names}}
        (self.folder / "model.safetensors.index.json").write_text(json.dumps(index))
        self.check(self.ids)

    def test_bad_sentences_are_named(self):
        for ids, cause in [
            ([[1, 2], [3, 50]], "sentence 1 has the id 50"),
            ([[-1]], "sentence 0 has the id -1"),
            ([[2**32 + 1]], "has the id 4294967297"),
            ([[1] * 41], "longer than the model's 40 positions"),
            ([[1, 2], [0, 0]], "sentence 1 is all padding"),
            ([[1.5]], "data.npy"),
        ]:
            self.assert_refused(run("embed", *self.flags(np.array(ids))), cause)

    def test_a_model_of_another_form_is_refused(self):
        for changes, cause in [
            ({"hidden_act": "gelu_new"}, 'hidden_act is "gelu_new"'),
            ({"model_type": "roberta"}, "model_type"),
            ({"position_embedding_type": "relative_key"}, "position_embedding_type"),
            ({"num_attention_heads": 0}, "num_attention_heads must be"),
            ({"num_attention_heads": 4}, "must divide"),
            ({"hidden_size": "39"}, "hidden_size must be"),
            ({"layer_norm_eps": None}, "layer_norm_eps"),
            ({"intermediate_size": 71}, "intermediate.dense.weight is 70x39"),
            ({"num_hidden_layers": 2**31 - 1}, "encoder.layer.2."),
        ]:
            self.assert_refused(run("embed", *self.flags(self.ids, **changes)), cause)
        self.assert_refused(run("embed", "--dtype=double"), "--dtype")
        self.assert_refused(run("embed", f"--model={self.folder / 'none'}"), "config.json")
        (self.folder / "config.json").write_text("{")
        self.assert_refused(run("embed", f"--model={self.folder}"), "not a JSON object")

    def test_no_sentences_give_no_embeddings(self):
        self.assertEqual(report("embed", *self.flags(self.ids[:0])), {"embeddings": []})

    def test_without_files_it_embeds_seeded_sentences(self):
        embeddings = report("embed")["embeddings"]
        np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, rtol=1e-6)
        self.assertEqual(embeddings, report("embed")["embeddings"])


if __name__ == "__main__":
    unittest.main()
