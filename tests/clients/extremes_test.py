"""A program can put any number into a request, where the CLI would have refused it."""

import math

import numpy as np
import pytest
from conftest import EXAMPLES, GNN_DATA, publish
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

import orrery
from orrery import v1

pytestmark = pytest.mark.filterwarnings("ignore::orrery.OrreryWarning")

EXTREMES = {
    FieldDescriptor.CPPTYPE_DOUBLE: [math.nan, math.inf, -1, 0, 1e-300, 1e300],
    FieldDescriptor.CPPTYPE_UINT32: [0, 2**31, 2**32 - 1],
    FieldDescriptor.CPPTYPE_UINT64: [0, 2**63 - 1, 2**64 - 1],
    FieldDescriptor.CPPTYPE_INT64: [-(2**63), -1, 0, 2**63 - 1],
}


def numbers(message):
    """Each numeric field of a message and of those that it holds, as (holder, field)."""
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.cpp_type in EXTREMES:
            yield message, field
        elif isinstance(value, Message):
            if message.HasField(field.name):
                yield from numbers(value)
        elif field.message_type is not None:
            for item in value[:2]:
                yield from numbers(item)


def is_list(holder, field):
    return not isinstance(getattr(holder, field.name), int | float)


def variants(request):
    for index, (_, field) in enumerate(numbers(request)):
        for extreme in EXTREMES[field.cpp_type]:
            variant = type(request).FromString(request.SerializeToString())
            holder = list(numbers(variant))[index][0]
            if is_list(holder, field):
                getattr(holder, field.name)[:] = [extreme]
            else:
                setattr(holder, field.name, extreme)
            yield f"{field.containing_type.name}.{field.name} = {extreme}", variant


def nonsense(result):
    for holder, field in numbers(result):
        value = getattr(holder, field.name)
        is_time = field.name.endswith(("_ns", "_us", "_ms", "_s"))
        if not is_list(holder, field) and (not math.isfinite(value) or (is_time and value < 0)):
            return f"{field.name} is {value}"
    return None


def collective(**more):
    return v1.SimulateRequest(collective={"kind": "all_reduce", "size_bytes": 1 << 16, "world": 4}, **more)


def on_fabric(backend):
    return collective(
        fabric={"spec": "switch:4"},
        backend=backend,
        overrides={},
        timeline={},
        slow_links=[{"a": 0, "b": 4, "factor": 2}],
    )


def training(**layout):
    model = {"dimensions": "hidden=256,heads=4,layers=4,seq=64", "layout": {"world": 4, **layout}}
    return v1.SimulateRequest(model=model, cluster={"preset": "dgx-a100"})


def calibrated(request, **kind):
    request.calibrations.add(name="c", record={"name": "c", **kind})
    return request


def spot(**more):
    return v1.SpotRequest(profile={"model": "BERT"}, **more)


def traces():
    return orrery.traces(EXAMPLES / "traces/cifar10")


def curves():
    points = [{"size_bytes": size, "time_us": 10 + size / 1e4} for size in (1 << 10, 1 << 20, 1 << 30)]
    return [{"collective": "all_reduce", "ranks": 4, "hosts": 1, "points": points, "latency_us": 10}]


def fitted_spot(client):
    fit = client.spot_fit(
        measurements=orrery.file(EXAMPLES / "spot/measurements.csv"),
        base={"model": "BERT", "settings": ["stages=1"]},
        target={"name": "s"},
    )
    return v1.SpotRequest(profile={"calibration": {"name": "s", "record": fit.calibration}})


def fitted_runs(client):
    runs = v1.InputFile(name="r.csv", content=b"model,gpus,tp,zero,global_batch,iteration_s\nllama3-8b,8,2,1,32,8\n")
    fit = client.calibrate_runs(runs=runs, cluster={"preset": "dgx-a100"}, target={"name": "r"})
    return calibrated(training(), runs=fit.calibration.runs)


def inference(client):
    publish(client)
    return v1.GnnInferRequest(
        graph="g", name="e", model={"file": orrery.file(GNN_DATA / "gat.pt"), "settings": {}, "plain_stack": True}
    )


REQUESTS = {
    "analytical": lambda _: collective(overrides={}),
    "flow": lambda _: on_fabric("flow"),
    "packet": lambda _: on_fabric("packet"),
    "replay": lambda _: v1.SimulateRequest(kineto=traces(), slow_ranks=[{"rank": 1, "factor": 2}]),
    "training": lambda _: training(tp=2, pp=2),
    "generate": lambda _: v1.GenerateRequest(run=training(pp=2)),
    "plan": lambda _: v1.PlanRequest(run=training(global_batch=4), confirm=0),
    "convert": lambda _: v1.TraceConvertRequest(traces=traces()),
    "link": lambda _: v1.CalibrateLinkRequest(latency_ns=25e3, hops=2),
    "link record": lambda _: calibrated(collective(fabric={"spec": "switch:4"}), link={"link_latency_us": 5}),
    "network record": lambda _: calibrated(collective(), network={"curves": curves()}),
    "step record": lambda _: calibrated(collective(), step={"world": 4, "curves": curves()}),
    "runs record": fitted_runs,
    "spot record": fitted_spot,
    **{name: lambda _, name=name: spot(strategy=name) for name in ("bamboo", "checkpoint", "elastic")},
    "deadline": lambda _: spot(strategy="deadline", steps=100, deadline_ns=10**14),
    "import": lambda _: v1.GnnImportRequest(
        name="g", edges=orrery.array(np.array([[0, 1, 2], [1, 2, 0]])), features=orrery.array(np.eye(3, dtype="f4"))
    ),
    "infer": inference,
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_an_extreme_number_is_refused_or_gives_a_sane_result(start_server, kind):
    # The limits only turn a hang or a flood into a message.
    client = orrery.Client(start_server("--max-job-time", "3min", "--max-job-memory", "2GiB").address)
    request = REQUESTS[kind](client)
    assert nonsense(client.submit(request).result()) is None
    faults = []
    for change, variant in variants(request):
        try:
            fault = nonsense(client.submit(variant).result())
        except (orrery.InvalidInput, orrery.LimitExceeded) as refusal:
            fault = str(refusal) if "--max-job" in str(refusal) and "budget" not in str(refusal) else None
        except orrery.OrreryError as error:
            fault = str(error)
        if fault:
            faults.append(f"{change}: {fault}")
    assert not faults, "\n".join(faults)
