"""Graphs on their way in and embeddings on their way out, through the CLI and the Python package."""

import gzip
import json
import shutil
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import SOURCE, cli, run

import orrery

pytestmark = pytest.mark.filterwarnings("ignore::orrery.OrreryWarning")

NODES = 500
CHANCE = np.random.default_rng(1)
X = CHANCE.normal(size=(NODES, 5)).astype(np.float32)
EDGES = CHANCE.integers(NODES, size=(2, 3000))
NAMES = [f"user {node:x}, é" for node in range(NODES)]


def sum_and_self(client, graph="g", name="e", width=5, scale=1):
    """Publishes `scale` times each node's features plus the sum of its sources'."""
    matrix = (scale * np.eye(width, dtype="<f4")).tobytes()
    entries = {
        f"conv.{key}.weight": {"dtype": "F32", "shape": [width] * 2, "data_offsets": [at, at + len(matrix)]}
        for key, at in (("lin_l", 0), ("lin_r", len(matrix)))
    }
    header = json.dumps(entries).encode()
    file = {"name": "model", "content": struct.pack("<Q", len(header)) + header + 2 * matrix}
    return client.gnn_infer(
        graph=graph, name=name, model={"file": file, "plain_stack": True, "settings": {"aggregator": "sum"}}
    ).set


def reference(x=X, edges=EDGES):
    rows = x.astype(np.float64)
    np.add.at(rows, edges[1], x[edges[0]])
    return rows


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.fixture
def private():
    with orrery.Client() as client:
        yield client


def test_a_data_object_with_text_ids_labels_and_masks(client):
    y, mask = reference().argmax(1), np.arange(NODES) % 5 == 0
    y[:50] = (y[:50] + 1) % 5
    data = SimpleNamespace(x=X, edge_index=EDGES, y=y, test_mask=mask, edge_weight=np.ones(3000))
    graph = client.import_graph("g", data, node_ids=NAMES, partitions=3).graph
    assert (graph.text_ids, graph.weighted, graph.edges) == (True, True, 3000)
    client.import_graph("g", data, node_ids=NAMES, partitions=3, edge_weights=None)
    (test,) = sum_and_self(client).accuracy
    assert (test.split, test.nodes, test.correct) == ("test", 100, 90)
    client.delete_graph("g")
    assert_close(client.embeddings("e", NAMES[::-1]), reference()[::-1])

    found = client.look_up("e", ["nobody", NAMES[7], 7, NAMES[3]] * 100)
    assert found.found.tolist() == [False, True, False, True] * 100 and np.isnan(found.rows[::2]).all()
    assert_close(found.rows[1::2], reference()[[7, 3] * 100])
    with pytest.raises(orrery.NotFound, match="has no node 'nobody'"):
        client.embeddings("e", ["nobody"])
    with pytest.raises(TypeError, match="even of one id"):
        client.embeddings("e", NAMES[0])
    with pytest.warns(orrery.OrreryWarning, match="y is not imported"):
        assert client.import_graph("g", SimpleNamespace(x=X, edge_index=EDGES, y=X[:, 0])).graph.classes == 0


def test_folders_of_parts_are_read_in_the_order_of_their_numbers(private):
    for folder, rows, form in (("x", X, "%.9g"), ("edges", EDGES.T, "%d")):
        Path(folder, "day=2").mkdir(parents=True)
        Path(folder, "_SUCCESS").write_text("{}")
        Path(folder, ".part-0.crc").write_bytes(b"crc\0")
        for number, part in enumerate(np.array_split(rows, 12)):
            np.savetxt(f"{folder}/day=2/part-{number}.csv.gz", part, form, ",")
    cli("gnn", "import", "--name", "g", "--edges", "edges", "--features", "x")
    private.import_graph("h", edges="edges", features=Path("x"))
    for graph in "gh":
        sum_and_self(private, graph)
        assert_close(private.embeddings("e"), reference())
    Path("nothing").mkdir()
    assert "nothing holds no files" in run(
        "orrery", "gnn", "import", "--name=g", "--edges=nothing", "--features=nothing", status=2
    )


def test_ogbs_binary_layout(private):
    edges = CHANCE.integers(NODES, size=(2, 100_000))  # Several batches, from two places in one packed stream.
    Path("ogb/raw").mkdir(parents=True)
    Path("ogb/split/time").mkdir(parents=True)
    arrays = dict(edge_index=edges, node_feat=X, node_year=X[:, :1], num_nodes_list=[NODES])
    np.savez_compressed("ogb/raw/data.npz", **arrays, num_edges_list=[100_000])
    labels = np.where(np.arange(NODES) < 3, reference(X, edges).argmax(1), np.nan)
    np.savez_compressed("ogb/raw/node-label.npz", node_label=labels[:, None])
    Path("ogb/split/time/test.csv.gz").write_bytes(gzip.compress(b"1\n2\n9\n"))
    cli("gnn", "import", "--name", "g", "--ogb", "ogb")
    assert [(split.nodes, split.correct) for split in sum_and_self(private).accuracy] == [(2, 2)]
    np.testing.assert_allclose(private.embeddings("e"), reference(X, edges), atol=1e-3)

    np.savez("ogb/raw/data.npz", **arrays, num_edges_list=[5])
    assert "has 100000 edges, but" in run("orrery", "gnn", "import", "--name", "g", "--ogb", "ogb", status=2)
    packed = Path("ogb/raw/data.npz").read_bytes()
    Path("ogb/raw/data.npz").write_bytes(packed.replace(X[9].tobytes(), X[8].tobytes()))
    assert "damaged: CRC error" in run("orrery", "gnn", "import", "--name", "g", "--ogb", "ogb", status=2)


def test_a_private_server_reads_large_files_in_place_and_parquet_in_any_budget(private):
    x = CHANCE.normal(size=(70_000, 64)).astype(np.float32)
    ids = np.arange(len(x), dtype=np.uint64)[::-1] * 7 + 2**63
    private.import_graph("g", SimpleNamespace(x=x, edge_index=EDGES), node_ids=ids)
    assert not [path for path in Path("private/store").glob("blobs/**/*") if path.is_file()]
    sum_and_self(private, width=64)
    private.export_parquet("e", "e.parquet")

    # In this budget the list goes through a scratch file.
    done = private.import_graph("back", edges=np.empty((2, 0), int), features="e.parquet", memory_bytes=140 << 20)
    assert done.usage.peak_memory_bytes <= 140 << 20
    sum_and_self(private, "back", "back", width=64)
    assert_close(private.embeddings("back", ids), reference(x))


def test_an_exported_parquet_file_has_the_ids(private):
    private.import_graph("g", SimpleNamespace(x=X, edge_index=EDGES), node_ids=NAMES, partitions=4)
    sum_and_self(private)
    cli("gnn", "export", "e", "-o", "e.parquet")
    cli("gnn", "export", "e", "--classes", "-o", "y.parquet")
    private.import_graph("back", edges=np.empty((2, 0), int), features="e.parquet", labels="y.parquet")
    assert [(split.nodes, split.correct) for split in sum_and_self(private, "back", "back").accuracy] == [(500, 500)]
    found = cli("gnn", "get", "back", NAMES[9], "nobody", "--allow-unknown")
    assert ([row["id"] for row in found["embeddings"]], found["unknown_ids"]) == ([NAMES[9]], ["nobody"])
    assert_close(found["embeddings"][0]["values"], reference()[9])
    assert "not .csv" in run("orrery", "gnn", "export", "e", "-o", "e.csv", status=2)


def test_the_version_before_stays_readable_and_comes_back(private):
    def versions():
        data = private.gnn_data()
        return [kept.version for kept in (*data.sets, *data.previous_sets)]

    private.import_graph("g", edges=EDGES, features=X)
    sum_and_self(private)
    assert "has no previous version" in run("orrery", "gnn", "rollback", "e", status=1)
    sum_and_self(private, scale=2)
    assert_close(private.embeddings("e", [4]), 2 * reference()[[4]])
    assert_close(private.embeddings("e", version=1), reference())
    assert cli("gnn", "rollback", "e")["set"]["version"] == 1
    assert_close(private.embeddings("e", [4]), reference()[[4]])

    cli("admin", "backup", "saved")
    cli("server", "stop")
    shutil.rmtree("private/store")
    cli("admin", "restore", "saved")
    assert versions() == [1, 2]
    assert_close(private.embeddings("e", [4], version=2), 2 * reference()[[4]])
    assert sum_and_self(private, scale=3).version == 3 and versions() == [3, 1]
    assert len(list(Path("private/store/embeddings").iterdir())) == 2
    with pytest.raises(orrery.OrreryError, match="has version 3 and keeps 1, not 2"):
        private.embeddings("e", [4], version=2)
    assert private.roll_back_embeddings("e").version == 1
    private.delete_embeddings("e")
    assert not list(Path("private/store/embeddings").iterdir())
    assert sum_and_self(private).version == 4 and versions() == [4]


@pytest.mark.parametrize("metric", ["cosine", "dot"])
def test_the_nearest_rows_are_those_of_a_full_sort(private, metric):
    ids = np.arange(NODES) * -3
    private.import_graph("g", SimpleNamespace(x=X, edge_index=EDGES), node_ids=ids, partitions=4)
    sum_and_self(private)
    rows = private.embeddings("e").astype(np.float64)
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows
    scores = unit[:40] @ unit.T
    order = np.argsort(-scores)
    for k in (1, 10, 600):
        found = private.nearest("e", vectors=rows[:40], k=k, metric=metric)
        assert found.ids == ids[order[:, :k]].tolist()
        np.testing.assert_allclose(found.scores, -np.sort(-scores)[:, :k], atol=1e-12)
        assert private.nearest("e", ids[:40], k=k, metric=metric, include_self=True) == found
    others = [[ids[node] for node in best if node != query][:10] for query, best in enumerate(order)]
    assert private.nearest("e", ids[:40], metric=metric).ids == others
    assert cli("gnn", "nearest", "e", 0, "--metric", metric)["results"][0]["ids"] == list(map(str, others[0]))
    assert private.nearest("e", vectors=np.zeros(5), k=2, metric=metric).scores == [[0, 0]]

    for options, error, text in [
        (dict(vectors=[1, 2]), orrery.InvalidInput, "has 2 values, but the rows of 'e' have 5"),
        (dict(vectors=[np.nan] * 5), orrery.InvalidInput, "NaN"),
        (dict(ids=[1]), orrery.NotFound, "no node '1'"),
        (dict(ids=[0], vectors=rows[0]), orrery.InvalidInput, "either ids or vectors"),
        (dict(ids=[0] * 10_000, k=101), orrery.LimitExceeded, "1000000 rows"),
    ]:
        with pytest.raises(error, match=text):
            private.nearest("e", **options)


def test_a_graph_and_a_set_of_the_first_release_open_and_run():
    """tests/data/gnn-store-1.md says what the store holds."""
    Path("private").mkdir(mode=0o700)
    shutil.copytree(SOURCE / "tests/data/gnn-store-1", "private/store")
    node = np.arange(96)
    ids, x = 2**63 + 5 * node[::-1].astype(np.uint64), np.stack([node, node % 7], 1)
    edges = np.array([[*node, *node, 3, 3], [*(node + 1) % 96, *(node + 2) % 96, 3, 4]])
    expected = reference(x, edges)
    with orrery.Client() as client:
        assert_close(client.embeddings("e", ids), expected)
        assert client.nearest("e", vectors=[1, 0], k=1, metric="dot").ids == [[ids[expected[:, 0].argmax()]]]
        (test,) = sum_and_self(client, width=2, scale=2).accuracy
        assert (test.nodes, test.correct) == (48, (expected.argmax(1) == node % 2)[:48].sum())
        assert_close(client.embeddings("e"), 2 * expected)
        assert client.roll_back_embeddings("e").version == 1
        assert_close(client.embeddings("e"), expected)
