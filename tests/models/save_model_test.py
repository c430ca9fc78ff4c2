"""orrery.save_model and the worker, against PyG on a graph that neither has seen."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.nn as pyg
from torch import nn
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.utils import dropout_edge, k_hop_subgraph

import orrery

IN = 20
REDUCTIONS = ("sum", "mean", "max", "min")


class Net(nn.Module):
    def __init__(self, run, *parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleList(parts)

    def forward(self, x, edge_index, *weights):
        return self.run(x, (edge_index, *weights), *self.parts)


def side_by_side(*layers):
    """One job tries them all, and its schedule must carry each one's output past the others."""
    return Net(lambda x, e, *convs: torch.cat([conv(x, *e) for conv in convs], 1), *layers)


def unsettle(model):
    """Fresh biases are 0 and fresh norms do nothing, which would hide their loss."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.uniform_(0.5, 2) if name.endswith("running_var") else tensor.add_(0.1 * torch.randn_like(tensor))
    return model


@pytest.fixture
def save(tmp_path, graph):
    def save_with_sample(model, weighted=False):
        sample = (torch.randn(30, IN), torch.randint(30, (2, 70)), torch.rand(70) + 0.5)
        orrery.save_model(model, tmp_path / "model.safetensors", *sample[: 2 + weighted])
        return orrery.file(tmp_path / "model.safetensors")

    return save_with_sample


@pytest.fixture
def compare(client, graph, save):
    def run_both(model, weighted=False, expected=None, **options):
        file = save(model, weighted)
        client.gnn_infer(graph="weighted" if weighted else "plain", model={"file": file, **options}, name="e")
        if expected is None:
            expected = model.eval()(*(graph.x.clone(), graph.edge_index, graph.weights)[: 2 + weighted])
        expected = expected.detach().reshape(len(graph.x), -1)
        np.testing.assert_allclose(client.embeddings("e"), expected, rtol=1e-4, atol=1e-4)

    return run_both


def with_options(kind, *variants, **common):
    """Each reduction, and then each set of options, both narrowing and widening."""
    variants = [*({"aggr": reduction} for reduction in REDUCTIONS), *variants]
    return [kind(IN, width, **(common | options)) for options in variants for width in (3, 33)]


def attention(kind, *variants, **common):
    return with_options(kind, {"concat": False}, {"bias": False, "heads": 1}, *variants, heads=2, **common)


GAT_OPTIONS = ({"add_self_loops": False}, {"residual": True, "negative_slope": 0.4})
GAT_EDGE_OPTIONS = ({"add_self_loops": False}, {"fill_value": 0.5})

TAKE_WEIGHTS = {
    "gcn": lambda: with_options(
        pyg.GCNConv, {"improved": True}, {"add_self_loops": False}, {"normalize": False}, {"bias": False}
    ),
    "graph_conv": lambda: with_options(pyg.GraphConv, {"bias": False}),
    "sg": lambda: with_options(pyg.SGConv, {"add_self_loops": False}, K=2),
    "simple": lambda: [
        pyg.SimpleConv(reduction, root) for reduction in REDUCTIONS for root in (None, "sum", "cat", "self_loop")
    ],
    "appnp": lambda: [
        pyg.APPNP(2, 0.2, **options)
        for options in (
            {"aggr": "max"},
            {"add_self_loops": False},
            {"normalize": False, "aggr": "mean"},
            {"dropout": 0.5},
        )
    ],
}
UNWEIGHTED = TAKE_WEIGHTS | {
    "sage": lambda: with_options(
        pyg.SAGEConv,
        {"normalize": True},
        {"root_weight": False},
        {"project": True, "bias": False},
        {"aggr": ["mean", "min"]},
        {"aggr": ["sum", "max"], "aggr_kwargs": {"mode": "max"}},
    ),
    "gin": lambda: with_options(
        lambda inputs, outputs, **options: pyg.GINConv(pyg.MLP([inputs, outputs, 4]), **options),
        {"eps": 0.3, "train_eps": True},
    ),
    "gat": lambda: [*attention(pyg.GATConv, *GAT_OPTIONS), pyg.GATConv((IN, IN), 4, heads=3)],
    "gatv2": lambda: attention(pyg.GATv2Conv, *GAT_OPTIONS, {"share_weights": True}),
    "transformer": lambda: attention(pyg.TransformerConv, {"beta": True}, {"root_weight": False}),
}
WEIGHTED = TAKE_WEIGHTS | {
    "gat": lambda: attention(pyg.GATConv, *GAT_EDGE_OPTIONS, edge_dim=1),
    "gatv2": lambda: attention(pyg.GATv2Conv, *GAT_EDGE_OPTIONS, edge_dim=1),
    "transformer": lambda: attention(pyg.TransformerConv, edge_dim=1),
}


@pytest.mark.parametrize("kind", UNWEIGHTED)
def test_layers_with_their_options(compare, kind):
    compare(unsettle(side_by_side(*UNWEIGHTED[kind]())))


@pytest.mark.parametrize("kind", WEIGHTED)
def test_layers_with_edge_weights(compare, kind):
    layers = WEIGHTED[kind]()
    in_columns = Net(lambda x, e, net: net(x, e[0], e[1].view(-1, 1)), side_by_side(*layers))
    compare(unsettle(side_by_side(*layers) if kind in TAKE_WEIGHTS else in_columns), weighted=True)


def in_place(h):
    h = h.clone()
    h += 1
    h *= h
    return F.relu(h.sub_(2), inplace=True)


ROW_FUNCTIONS = [
    *(F.relu, F.relu6, F.elu, F.selu, F.gelu, F.silu, F.mish, F.softplus, F.softsign, F.logsigmoid, F.leaky_relu),
    *(F.hardtanh, F.hardswish, F.hardsigmoid, F.normalize, torch.tanh, torch.sigmoid, torch.sin, torch.cos, torch.exp),
    *(nn.ELU(0.5), nn.CELU(2), nn.GELU("tanh"), nn.LeakyReLU(0.3), nn.Softplus(2, 1), nn.PReLU(), nn.PReLU(6)),
    *(nn.LayerNorm(6), nn.RMSNorm(6), nn.BatchNorm1d(6), pyg.BatchNorm(6), pyg.LayerNorm(6, mode="node")),
    *(pyg.LayerNorm(6), pyg.LayerNorm(6, affine=False), nn.Dropout(), nn.Softmax(1), nn.LogSoftmax(-1), nn.Identity()),
    in_place,
    lambda h: F.normalize(h, p=1) + h / h.norm(dim=1, keepdim=True) - torch.linalg.norm(h, np.inf, -1).unsqueeze(1),
    lambda h: (h - h.mean(1, keepdim=True)) / h.std(1, keepdim=True) + h.var(-1, unbiased=False).view(-1, 1),
    lambda h: h.max(1, keepdim=True)[0] - h.amin(1, True) + h.sum(-1, keepdim=True),
    lambda h: 1 - 2 / (h.abs() + 1).sqrt() + (h**2).log1p() - (h.square() + 1).log() / 3,
    lambda h: -h.clamp(-0.5, 0.25) + h.clamp(min=0) + torch.add(h, h.clamp_max(0), alpha=3),
    lambda h: torch.maximum(h, torch.tensor(0.1)) + torch.min(h, -h) * torch.arange(6.0),
    lambda h: h[:, 1:4] * h[..., -1:] + h[:, 2].unsqueeze(-1),
    lambda h: torch.stack([h, h.tanh(), -h]).mean(0) + torch.stack([h, 2 * h], -1).amax(-1),
    lambda h: torch.hstack([*h.chunk(4, 1)[::-1], *torch.split(h, [1, 5], dim=-1), F.glu(h)]),
    lambda h: h.view(-1, 2, 3).mean(1) + h.view(-1, 3, 2).flatten(1)[:, 3:],
    lambda h: torch.zeros_like(h).add_(h) + sum([h, torch.ones_like(h)]),
    lambda h: h @ torch.ones(6, 2) + h.float().contiguous().reshape(h.size(0), -1).detach()[:, :2],
]


def test_functions_on_rows(compare):
    def run(x, e, conv, *_):
        h = conv(x, *e)
        return torch.cat([function(h) for function in ROW_FUNCTIONS], dim=-1)

    modules = [function for function in ROW_FUNCTIONS if isinstance(function, nn.Module)]
    compare(unsettle(Net(run, pyg.SAGEConv(IN, 6), *modules)))


@pytest.mark.parametrize("mode", ["cat", "max", "lstm"])
def test_jumping_knowledge(compare, mode):
    compare(unsettle(pyg.GraphSAGE(IN, 8, 3, 3, jk=mode, norm="layer_norm")))


class SourceOnly(pyg.MessagePassing):
    def __init__(self):
        super().__init__(aggr="max")
        self.lin = nn.Linear(IN, 4)

    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def message(self, x_j):
        return self.lin(x_j).tanh()


class Doubled(pyg.SAGEConv):
    def forward(self, x, edge_index):
        return 2 * super().forward(x, edge_index)


def test_own_layers_and_subclasses(compare):
    compare(side_by_side(SourceOnly(), Doubled(IN, 3)))


def test_a_column_of_weights_is_edge_attr(client, graph, tmp_path):
    model, column = unsettle(pyg.GAT(IN, 8, 2, 3, edge_dim=1)), graph.weights[:, None]
    with pytest.warns(orrery.OrreryWarning, match="does not depend on edge_weight"):
        orrery.save_model(model, tmp_path / "model", graph.x, graph.edge_index, graph.weights)
    orrery.save_model(nn.DataParallel(model), tmp_path / "model", graph.x.numpy(), EdgeIndex(graph.edge_index), column)
    client.gnn_infer(graph="weighted", model={"file": orrery.file(tmp_path / "model")}, name="e")
    expected = model(graph.x, graph.edge_index, edge_attr=column).detach()
    np.testing.assert_allclose(client.embeddings("e"), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("last", [torch.sigmoid, torch.clone])
def test_one_value_predicts_the_same_class_as_a_logit_or_a_probability(client, graph, compare, save, last):
    model = Net(lambda x, e, lin: last(lin(x).squeeze(-1)), nn.Linear(IN, 1))
    compare(model)
    classes = (model.parts[0](graph.x) > 0).long().flatten().numpy()
    arrays = {"edges": graph.edge_index.numpy(), "features": graph.x.numpy(), "labels": classes}
    client.gnn_import(name="labelled", **{name: orrery.array(array) for name, array in arrays.items()})
    assert client.gnn_infer(graph="labelled", model={"file": save(model)}, name="e").set.accuracy[0].accuracy == 1
    served = json.loads(subprocess.check_output(["orrery", "--json", "gnn", "get", "e", *map(str, range(20))]))
    assert [row["predicted_class"] for row in served["embeddings"]] == list(classes[:20])


def test_what_only_training_does_is_left_out(compare):
    class Model(pyg.GCN):
        def forward(self, x, edge_index):
            self.spread = x.std()
            return super().forward(x, dropout_edge(edge_index, training=self.training)[0])

    compare(Model(IN, 8, 2, 3, dropout=0.5))


def test_a_method_that_takes_data(compare, graph):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = pyg.GCNConv(IN, 3)

        def embed(self, data):
            return self.conv(data.x, data.edge_index, data.edge_weight)

    model = Model()
    compare(
        model.embed, weighted=True, expected=model.embed(Data(graph.x, graph.edge_index, edge_weight=graph.weights))
    )


def test_a_hidden_layer_is_what_the_next_one_takes(compare, graph):
    def hidden(x, e, first):
        return first(x, *e).relu() + x

    model = Net(lambda x, e, a, b: b(hidden(x, e, a), *e), pyg.GCNConv(IN, IN), pyg.GATConv(IN, 3))
    compare(model, expected=hidden(graph.x, (graph.edge_index,), model.parts[0]), layer=1)


def test_the_module_is_left_as_it_was(compare, graph):
    model = pyg.GCN(IN, 8, 2, 3, norm="batch_norm", cached=True).double()
    model(graph.x.double(), graph.edge_index)
    before, cache = copy.deepcopy(model), model.convs[0]._cached_edge_index
    compare(model, expected=copy.deepcopy(model).eval()(graph.x.double(), graph.edge_index))
    assert model.training and model.convs[0]._cached_edge_index is cache
    assert vars(model.convs[0]).keys() == vars(before.convs[0]).keys()
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)


def test_edge_weights_must_agree_with_the_graph(client, save):
    model = pyg.GCN(IN, 8, 2, 3)
    with pytest.raises(orrery.InvalidInput, match="takes edge weights, but the graph has none"):
        client.gnn_infer(graph="plain", model={"file": save(model, weighted=True)}, name="e")
    with pytest.warns(orrery.OrreryWarning, match="the model does not take them"):
        client.gnn_infer(graph="weighted", model={"file": save(model)}, name="e")


def through_a_view(x, e, conv):
    h = conv(x, *e)
    h[:, :1].mul_(2)
    return h


def with_hook():
    conv = pyg.SAGEConv(IN, 3)
    conv.register_message_forward_hook(lambda module, inputs, messages: messages.relu())
    return side_by_side(conv)


def after_sage(function):
    return lambda: Net(lambda x, e, conv: function(conv(x, *e)), pyg.SAGEConv(IN, 3))


REFUSALS = {
    r"parts.0 \(EdgeConv\).*supported layers are APPNP": lambda: side_by_side(pyg.EdgeConv(nn.Linear(2 * IN, 3))),
    r"parts.0 \(ChebConv\)": lambda: side_by_side(pyg.ChebConv(IN, 3, 2)),
    r"norms.0 \(GraphNorm\)": lambda: pyg.GCN(IN, 8, 2, norm="graph_norm"),
    "StdAggregation": lambda: side_by_side(pyg.SAGEConv(IN, 3, aggr="std")),
    "target_to_source": lambda: side_by_side(pyg.SAGEConv(IN, 3, flow="target_to_source")),
    r"batch_norm\(\).*running statistics": lambda: pyg.GCN(IN, 8, 2, norm=nn.BatchNorm1d(8, track_running_stats=False)),
    r"softmax\(\).*different nodes": after_sage(lambda h: h.softmax(0)),
    r"mean\(\).*different nodes": after_sage(lambda h: h - h.mean()),
    r"the function cumsum\(\)": after_sage(lambda h: h.cumsum(1)),
    r"the indices of max\(\)": after_sage(lambda h: h.max(1)[1]),
    r"dropout\(\).*training=self.training": after_sage(F.dropout),
    r"randn_like\(\)": after_sage(lambda h: h + torch.randn_like(h)),
    "not the same for every node": after_sage(lambda h: h + torch.randn(len(h), 3)),
    r"half\(\)": after_sage(lambda h: h.half().float()),
    r"any\(\)": after_sage(lambda h: h if h.any() else -h),
    r"takes values out of a tensor, with tolist\(\)": after_sage(lambda h: torch.tensor(h.tolist())),
    "branches on the size of the graph": after_sage(lambda h: h if h.size(0) < 10_000 else -h),
    "cannot be saved: it branches": after_sage(lambda h: h if h.shape[0] == 900 else -h),
    "differs from the model.*first at the output": after_sage(lambda h: h / len(h)),
    r"differs from the model.*first at parts.0 \(SAGEConv\)": with_hook,
    "returns tuple": after_sage(lambda h: (h, h)),
    "gives NaN or infinity": after_sage(torch.log),
    "through another view": lambda: Net(through_a_view, pyg.SAGEConv(IN, 3)),
    r"flip\(\) works on the edges": lambda: Net(lambda x, e, conv: conv(x, e[0].flip(0)), pyg.SAGEConv(IN, 3)),
    "edge_index is not the one": lambda: Net(lambda x, e, conv: conv(x, torch.eye(2).long()), pyg.SAGEConv(IN, 3)),
    "Embedding": lambda: Net(lambda x, e, a, b: b(a.weight, *e), nn.Embedding(30, 4), pyg.SAGEConv(4, 3)),
    "lazy weights": lambda: side_by_side(pyg.SAGEConv(-1, 3)),
    "fails on a small graph": lambda: side_by_side(pyg.SAGEConv(IN + 1, 3)),
    "must be a torch.nn.Module": lambda: pyg.SAGEConv(IN, 3).state_dict(),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_what_cannot_run_is_refused_by_name(save, tmp_path, cause):
    with pytest.raises(orrery.InvalidInput, match=cause):
        save(REFUSALS[cause]())
    assert not list(tmp_path.iterdir())


def test_the_documented_sample_verifies_bare_weights(client, graph, tmp_path):
    model, ids = pyg.GCN(IN, 8, 2, 3, act="gelu").eval(), torch.tensor([5, 300, 899])
    nodes, edges, rows, _ = k_hop_subgraph(ids, 2 + 1, graph.edge_index, relabel_nodes=True, num_nodes=len(graph.x))
    assert len(nodes) < len(graph.x)
    # As Lightning saves it, beside a loss's weights.
    state = {f"net.{key}": value for key, value in model.state_dict().items()} | {"loss.weight": torch.ones(3)}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "last.ckpt")
    found = client.gnn_verify(
        graph="plain",
        model={"file": orrery.file(tmp_path / "last.ckpt"), "state_key": "net"},
        expected=orrery.array(model(graph.x[nodes], edges)[rows].detach().numpy()),
        node_ids=orrery.array(ids.numpy()),
    )
    assert found.matches and found.best.settings.activation == "gelu"


def test_the_package_does_not_import_torch():
    subprocess.run([sys.executable, "-c", "import orrery, sys; assert 'torch' not in sys.modules"], check=True)
