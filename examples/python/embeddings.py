"""Runs a model over a graph of NumPy arrays, and reads the embeddings back as arrays."""

import json
import struct

import numpy as np

import orrery

NODES, FEATURES, WIDTH = 1000, 16, 4
chance = np.random.default_rng(1)


def untrained_model() -> orrery.v1.InputFile:
    """The bare weights of one GCN layer. For a PyG model, pass orrery.file() of what orrery.save_model wrote."""
    weights = chance.normal(size=(WIDTH, FEATURES)).astype("<f4").tobytes()
    entry = {"dtype": "F32", "shape": [WIDTH, FEATURES], "data_offsets": [0, len(weights)]}
    header = json.dumps({"conv1.lin.weight": entry}).encode()
    return orrery.v1.InputFile(name="gcn.safetensors", content=struct.pack("<Q", len(header)) + header + weights)


with orrery.Client(progress=True) as client:
    client.gnn_import(
        name="example",
        edges=orrery.array(chance.integers(NODES, size=(2, 5 * NODES))),
        features=orrery.array(chance.normal(size=(NODES, FEATURES))),
        undirected=True,
    )
    client.gnn_infer(graph="example", model={"file": untrained_model(), "plain_stack": True}, name="example")

    everything = client.embeddings("example")
    print(everything.shape, everything.dtype)
    print(client.embeddings("example", [17, 42]))
