"""One private server for all tests, with a small awkward graph. They need PyG: `make check-models` runs them."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import orrery

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ORRERY_BUILD", SOURCE / "build")).resolve()


@pytest.fixture(scope="session")
def graph():
    x, edge_index = (torch.tensor(np.load(SOURCE / f"tests/data/gnn/{name}.npy")) for name in ("x", "edges"))
    weights = 0.2 + 2 * torch.rand(edge_index.size(1), generator=torch.Generator().manual_seed(1))
    return SimpleNamespace(x=x.float(), edge_index=edge_index.long(), weights=weights)


@pytest.fixture(scope="session")
def client(tmp_path_factory, graph):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)
        patch.setenv("ORRERY_DATA_DIR", str(tmp_path_factory.mktemp("store")))
        for name in ("ORRERY_SERVER", "ORRERY_TOKEN_FILE"):
            patch.delenv(name, raising=False)
        with orrery.Client() as connected:
            arrays = {"edges": orrery.array(graph.edge_index.numpy()), "features": orrery.array(graph.x.numpy())}
            connected.gnn_import(name="plain", partitions=3, **arrays)
            connected.gnn_import(
                name="weighted", partitions=3, edge_weights=orrery.array(graph.weights.numpy()), **arrays
            )
            yield connected
        assert os.spawnlp(os.P_WAIT, "orrery", "orrery", "server", "stop") == 0


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(1)
