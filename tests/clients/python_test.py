"""The Python package, as pip installs it, against real servers."""

import json
import os
import random
import runpy
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from conftest import EXAMPLES, LONG_SIMULATION, SOURCE, cli, publish, run

import orrery
from orrery import v1

pytestmark = pytest.mark.filterwarnings("ignore::orrery.OrreryWarning")

TRACES = EXAMPLES / "traces/cifar10"
BARRIER = dict(collective={"kind": "barrier", "world": 2})


def test_every_kind_of_job_has_its_method_and_the_versions_agree(client):
    for field in v1.JobRequest.DESCRIPTOR.oneofs_by_name["kind"].fields:
        assert field.message_type == getattr(client, field.name)._request.DESCRIPTOR
    assert version("orrery-client") == client.status().version


def test_a_simulation_of_traces_gives_what_the_cli_gives(client):
    result = client.simulate(kineto=orrery.traces(TRACES), virtual_world=16, fabric={"spec": "torus:4x4"})
    expected = cli("simulate", "--workload", TRACES, "--virtual-world", 16, "--phys-topo", "torus:4x4")
    assert (result.world, result.wall_ns) == (16, int(expected["wall_ns"]))


def test_the_scans_of_local_files_survive_mutated_input(client):
    fuzz = runpy.run_path(str(SOURCE / "tests/fuzz/fuzz_python.py"))["fuzz"]
    assert fuzz(random.Random(1), lambda inputs: inputs < 500) == 500
    name = os.fsdecode(b"caf\xe9.json")
    Path(name).touch()
    with pytest.raises(orrery.InvalidInput, match=r"caf\\xe9.json' is not UTF-8"):
        orrery.traces(name)
    with pytest.raises(orrery.InvalidInput, match="there is no workload"):
        client.simulate(traces=orrery.chakra("x" * 300))


def test_a_wrong_keyword_is_named_and_none_is_dropped(client):
    for fields, error, text in [
        (dict(BARRIER, kineto=orrery.traces(TRACES)), orrery.InvalidInput, "give collective or kineto, not both"),
        (dict(model={"preset": "a", "dimensions": "b"}), orrery.InvalidInput, "model.preset or model.dimensions"),
        (dict(collective={"size": 1}), ValueError, "no field collective.size; .* size_bytes"),
        (dict(collective={"size_bytes": 1e9}), TypeError, "collective.size_bytes takes an int"),
        (dict(fabric=0.5), TypeError, "fabric takes a FabricSource, not a float; .* file, spec"),
        (dict(network=np.eye(2)), TypeError, r"network takes .* orrery.array\(\)"),
        (dict(traces=orrery.traces(TRACES)), TypeError, "traces takes a TraceWorkload, not a KinetoTraces"),
        (dict(BARRIER, virtual_wrld=8), orrery.InvalidInput, "virtual.wrld"),
    ]:
        with pytest.raises(error, match=text):
            client.simulate(**fields)
    slow = (v1.SlowRank(rank=rank, factor=2) for rank in range(2))
    assert client.simulate(**BARRIER, kineto=None, slow_ranks=slow).world == 2
    assert "virtual_world" in client.simulate.__doc__
    with pytest.raises(TypeError, match="a mask"):
        client.embeddings("e", [True, False])


def test_calibrations_are_stored_listed_and_removed(client):
    made = client.calibrate_link(latency_ns=25_000, hops=2, target={"name": "lab"})
    assert made.link_latency_us == 12.5
    record = client.calibration("lab")
    assert list(client.calibrations()) == [record]
    with pytest.raises(orrery.AlreadyExists):
        client.calibrate_link(latency_ns=1000, hops=2, target={"name": "lab"})
    client.delete_calibration("lab")
    with pytest.raises(orrery.NotFound, match="lab"):
        client.calibration("lab")
    client.import_calibrations([record])
    assert client.calibration("lab") == record


def test_spot_gives_what_the_cli_gives(client):
    profile, trace = EXAMPLES / "spot/profile.yaml", EXAMPLES / "spot/trace.csv"
    result = client.spot(profile={"file": orrery.file(profile)}, trace=orrery.file(trace))
    expected = cli("spot", "--profile", profile, "--spot-instance-trace", trace)
    assert (result.steps, result.cost) == (expected["steps"], expected["cost"])
    assert client.spot().model == "GPT-2"


def test_embeddings_equal_pygs(client):
    expected = publish(client)
    rows = client.embeddings("e")
    assert rows.dtype == np.float32
    np.testing.assert_allclose(rows, expected, rtol=1e-4, atol=1e-4)
    ids = np.random.default_rng(1).integers(len(rows), size=101_000)  # More than one call may hold.
    np.testing.assert_array_equal(client.embeddings("e", ids), rows[ids])
    np.testing.assert_array_equal(client.predicted_classes("e"), rows.argmax(1))
    assert client.embeddings("e", []).shape == (0, rows.shape[1])
    with pytest.raises(orrery.NotFound, match="900"):
        client.embeddings("e", [900])
    with pytest.raises(TypeError):
        client.embeddings("e", [1.0])
    client.delete_graph("g")
    assert [stored.name for stored in client.gnn_data().sets] == ["e"]
    client.delete_embeddings("e")
    assert client.gnn_data() == v1.ListGnnDataResponse()


def test_a_large_file_travels_both_ways_and_is_uploaded_once(server):
    stages = []
    with orrery.Client(server.address, progress=lambda progress: stages.append(progress.stage)) as client:
        job = client.topology.submit(fabric={"spec": "torus:32x32x24"}, write_text=True)
        assert job.download("out") == [Path("out/topology.txt")]
        text = Path("out/topology.txt").read_bytes()
        assert len(text) > 1 << 20 and job.read("topology.txt") == text and os.listdir("out") == ["topology.txt"]
        request = v1.TopologyRequest(fabric={"file": orrery.file("out/topology.txt")})
        for _ in range(2):
            assert client.submit(request).result().hosts == 32 * 32 * 24
        assert request.fabric.file == v1.InputFile(name="out/topology.txt")
    assert "uploading" in stages
    metrics = urllib.request.urlopen(f"http://{server.metrics}/metrics").read().decode()
    assert f"orrery_uploaded_bytes_total {len(text)}\n" in metrics


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_topology_that_a_configuration_names_is_sent(client, encoding):
    client.topology.submit(fabric={"spec": "switch:4,bw=1Gbps"}, write_text=True).download("lab")
    config = "# TOPOLOGY_FILE old.txt\r\n\r\ntopology_file ../lab/topology.txt\r\n"
    Path("lab/config.txt").write_bytes(config.encode(encoding))
    result = client.simulate(
        collective={"kind": "all_reduce", "size_bytes": 4096}, network=orrery.file("lab/config.txt")
    )
    expected = cli("simulate", "--collective", "all_reduce", "--size", 4096, "--network", "lab/config.txt")
    assert (result.world, result.wall_ns) == (4, int(expected["wall_ns"]))


def test_the_algorithms_that_a_system_file_names_are_found(client):
    Path("conf").mkdir()
    for name in ("ring.0.et", "ring.1.et", "a b.0.et", "tree.0.et"):
        Path("conf", name).touch()
    Path("conf/nodes.yml").write_text('0: "a b"\n1: tree  # not ring\n')
    system = {"all-reduce-implementation-custom": ["x/ring"], "Per_Node_Custom_Implementation": "nodes.yml"}
    Path("conf/system.json").write_text(json.dumps(system))
    request = client.simulate.submit(**BARRIER, system=orrery.file("conf/system.json")).request()
    assert {reference.path: [file.name for file in reference.files] for reference in request.references} == {
        "x/ring": ["conf/ring.0.et", "conf/ring.1.et"],
        "nodes.yml": ["conf/nodes.yml"],
        "a b": ["conf/a b.0.et"],
        "tree": ["conf/tree.0.et"],
    }


def test_chakra_files_are_found_by_prefix_or_tag(client):
    client.trace_convert.submit(traces=orrery.traces(TRACES)).download("et")
    workload = orrery.chakra("et")
    by_prefix = client.simulate.submit(traces=orrery.chakra("et/et.cifar10")).request().traces
    assert by_prefix == client.simulate.submit(traces=workload).request().traces and by_prefix.tag == "cifar10"
    assert client.simulate(traces=workload).wall_ns == int(cli("simulate", "--workload", "et")["wall_ns"])
    shutil.copy("et/et.cifar10.0.et", "et/et.other.1.et")
    with pytest.raises(orrery.InvalidInput, match="several workloads.*cifar10, other"):
        client.simulate(traces=workload)
    with pytest.raises(orrery.InvalidInput, match=r"et\.other\.0\.et: the file of rank 0 is missing"):
        client.simulate(traces=orrery.chakra("et", "other"))


def test_a_folder_of_traces_gives_one_tag_and_its_last_whole_epoch(client):
    wanted = ["device_0_a_epoch_2.json", "device_1_a_epoch_2.JSON.gz"]
    others = ["device_0_a_epoch_1.json", "device_1_a_epoch_1.json", "device_0_a_epoch_3.json", "device_0_b.json"]
    for name in [*wanted, *others, "device_0_a_epoch_2.json.gz", "host_0_a_epoch_2.json", "._device_0_a_epoch_2.json"]:
        Path(name).touch()
    found = client.trace_summary.submit(traces=orrery.traces(".", "a")).request().traces
    assert ([Path(file.name).name for file in found.files], found.epoch) == (wanted, "2")
    with pytest.raises(orrery.InvalidInput, match="several models.*a, b"):
        client.trace_summary(traces=".")


def test_errors_and_warnings_reach_the_caller(client):
    Path("bad.txt").write_text("3 1 1\n2\n0 7 1Gbps 1us 0\n")
    with pytest.raises(orrery.InvalidInput, match=r"bad\.txt:3"):
        client.topology(fabric={"file": orrery.file("bad.txt")})
    with pytest.raises(orrery.InvalidInput, match=r"cannot read absent\.txt"):
        client.topology(fabric={"file": {"name": "absent.txt"}})
    with pytest.raises(orrery.AccessDenied):
        client.topology(fabric={"file": {"server_path": os.path.abspath("bad.txt")}})
    with pytest.raises(orrery.NotFound):
        client.job(99).result()
    Path("split.txt").write_text("4 2 2\n2 3\n0 2 1Gbps 1us 0\n1 3 1Gbps 1us 0\n")
    with pytest.warns(orrery.OrreryWarning) as heard:
        result = client.topology(fabric={"file": orrery.file("split.txt")})
    assert [(str(warning.message), warning.filename) for warning in heard] == [(w, __file__) for w in result.warnings]


def test_a_request_id_makes_one_job_and_threads_share_a_client(client):
    request = v1.SimulateRequest(**BARRIER)
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda n: client.submit(request, request_id=str(n % 102)), range(110)))
    assert len({job.id for job in jobs}) == len(list(client.jobs())) == 102  # More than a page.
    assert jobs[0].result().world == 2
    jobs[0].delete()
    assert len(list(client.jobs())) == 101


def test_a_timeout_leaves_the_job_running(client):
    job = client.simulate.submit(**LONG_SIMULATION)
    with pytest.raises(TimeoutError, match="goes on"):
        job.result(timeout_s=0.05)
    assert job.cancel().state == v1.JOB_STATE_CANCELLED
    with pytest.raises(orrery.Cancelled):
        job.result()


def test_ctrl_c_cancels_the_job(server, client):
    script = f"""
import signal, orrery
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background inherits SIG_IGN.
orrery.Client({server.address!r}, progress=True).simulate(**{LONG_SIMULATION!r})
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as python:
        while python.stderr.read(1) != b"%":  # The progress line.
            assert python.poll() is None
        python.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in python.stderr.read()
    assert [job.state for job in client.jobs()] == [v1.JOB_STATE_CANCELLED]


def test_a_watcher_outlasts_a_restart(server, client):
    job = client.simulate.submit(**LONG_SIMULATION)
    watching = threading.Event()
    with orrery.Client(server.address, progress=lambda _: watching.set()) as watcher, ThreadPoolExecutor(1) as pool:
        ended = pool.submit(watcher.job(job.id).wait)
        assert watching.wait(120)
        server.process.terminate()
        server.process.wait()
        server.start()
        job.cancel()
        assert ended.result().state == v1.JOB_STATE_CANCELLED


def test_a_server_that_is_not_there_is_named(server):
    server.kill()
    with orrery.Client(server.address) as client, pytest.raises(orrery.Unavailable, match=server.address):
        client.status()


def test_the_private_server_is_started_and_started_again(tmp_path):
    data_dir = tmp_path / ("long " * 30)
    try:
        with orrery.Client(data_dir=data_dir) as client:
            job = client.simulate.submit(**BARRIER)
            first = client.status().pid
            run("orrery", "--data-dir", data_dir, "server", "stop")
            assert job.result().world == 2
            assert client.status().pid != first
    finally:
        run("orrery", "--data-dir", data_dir, "server", "stop")


def test_a_waiting_client_does_not_start_a_server_that_its_user_stopped():
    def stop_the_server(progress):
        if progress.job_id and not stops:
            stops.append(run("orrery", "server", "stop"))

    stops = []
    with orrery.Client(progress=stop_the_server) as client, pytest.raises(orrery.OrreryError, match="stop"):
        client.simulate(**LONG_SIMULATION)
    assert not cli("server", "status")["running"]


@pytest.mark.parametrize(
    ("example", "says"),
    [("simulate", "fattree"), ("calibrate", "128 ranks"), ("spot", "deadline"), ("embeddings", "(1000, 4) float32")],
)
def test_the_examples_run(example, says):
    assert says in run(sys.executable, EXAMPLES / f"python/{example}.py")
