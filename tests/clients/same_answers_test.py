"""The CLI, Python and a bare gRPC call get the same results and errors from the same folders and configs."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import grpc
import pytest
from conftest import EXAMPLES, GNN_DATA, SOURCE, cli, run

import orrery
from orrery import v1

STAR = "5 1 4\n4\n" + "".join(f"{host} 4 10Gbps 1us 0\n" for host in range(4))
BARRIER = {"collective": "all_reduce", "size": "4KiB"}

# The options, and the world of the result or a part of the error.
TABLE = [
    ({"workload": "kineto"}, 2),
    ({"workload": "kineto", "virtual_world": 8, "phys_topo": "switch:8"}, 8),
    ({"workload": "et"}, 2),
    ({"workload": "et/et.cifar10", "phys_topo": "lab/star.txt", "virtual_world": 4}, 4),
    ({"workload": "two_tags", "model_tag": "cifar10"}, 2),
    ({"workload": "two_tags"}, "holds several workloads; pick one with `tag`"),
    ({"workload": "two_tags", "model_tag": "third"}, "its tags are: cifar10, other"),
    ({"workload": "gap"}, "the file of rank 0 is missing"),
    ({"workload": "half_written"}, "et.cifar10.1.et"),
    ({"workload": "empty"}, "holds no Chakra files"),
    ({"workload": "absent"}, "there is no workload at absent"),
    ({**BARRIER, "network": "lab/config.txt"}, 4),
    ({**BARRIER, "network": "lab/lost.txt"}, "gone.txt"),
    ({"model": "llama3-8b", "cluster": "dgx-h100", "gpus": 8, "tp": 8, "global_batch": 8}, 8),
    ({"model": "llama3-8b", "cluster": "dgx-h100", "gpus": 8, "tp": "many"}, "`tp`: 'many'"),
    ({"model": "llama3-8b", "cluster": "dgx-h100", "gpus": 6, "tp": 3}, "`tp` 3 does not divide"),
    ({"workload": "et", "cycle_clock": "1Hz"}, "`cycle_clock_hz`, in Hz"),
]
FLAGS = {"`fabric`": "--phys-topo", "`tag`": "--model-tag", "`tp`": "--tp", "`cycle_clock_hz`": "--cycle-clock"}


def write(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def make_folders(client):
    shutil.copytree(EXAMPLES / "traces/cifar10", "kineto")
    client.trace_convert.submit(traces="kineto").download("et")
    ranks = [Path(f"et/et.cifar10.{rank}.et").read_bytes() for rank in range(2)]
    for rank, content in enumerate(ranks):
        write(f"two_tags/et.cifar10.{rank}.et", content)
        write(f"two_tags/et.other.{rank}.et", content)
        write(f"half_written/et.cifar10.{rank}.et", content[: len(content) // (rank + 1) - rank])
    write("gap/et.cifar10.1.et", ranks[1])
    write("empty/notes.txt", "")
    write("lab/star.txt", STAR)
    write("lab/config.txt", "TOPOLOGY_FILE star.txt\n")
    write("lab/lost.txt", "TOPOLOGY_FILE gone.txt\n")


def words(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def by_cli(address, options):
    command = ["orrery", "--server", address, "--json", "simulate", *words(options)]
    done = subprocess.run(command, text=True, capture_output=True, check=False)
    if done.returncode != 0:
        return done.stderr.split("error: ", 1)[1].strip()
    result = json.loads(done.stdout)
    return result["world"], int(result["wall_ns"])


def by_python(client, options):
    try:
        result = client.simulate(**options)
    except orrery.InvalidInput as error:
        return str(error)
    return result.world, result.wall_ns


def by_grpc(channel, options):
    """Knows no rule: it sends every file that it has."""
    files = [{"name": str(path), "content": path.read_bytes()} for path in Path().rglob("*") if path.is_file()]
    request = v1.RunJobRequest(request={"simulate": {}, "options": words(options), "manifest": {"files": files}})
    try:
        reply = channel.unary_unary("/orrery.v1.JobService/RunJob")(request.SerializeToString())
    except grpc.RpcError as error:
        return error.details()
    result = v1.RunJobResponse.FromString(reply).result.simulate
    return result.world, result.wall_ns


@pytest.mark.filterwarnings("ignore::orrery.OrreryWarning")
def test_every_client_gets_the_same_answer(start_server, monkeypatch):
    address = start_server("--insecure").address
    Path("work").mkdir()
    monkeypatch.chdir("work")
    with orrery.Client(address) as client, grpc.insecure_channel(address) as channel:
        make_folders(client)
        for options, expected in TABLE:
            answer = by_grpc(channel, options)
            assert expected in answer if isinstance(expected, str) else answer[0] == expected, (options, answer)
            assert by_python(client, options) == answer, options
            if isinstance(answer, str):
                assert "--" not in answer
                answer = re.sub(r"`\w+`", lambda field: FLAGS[field[0]], answer)
            assert by_cli(address, options) == answer, options
            shutil.rmtree("runs", ignore_errors=True)


def test_the_engines_name_fields_that_exist_and_no_flags():
    """Only the lines that launch a framework, and the report's page, are written for a shell."""
    fields = {
        name for kind in vars(v1).values() for name in getattr(getattr(kind, "DESCRIPTOR", 0), "fields_by_name", ())
    }
    named = set()
    for path in [*SOURCE.glob("engine/**/*.cc"), *SOURCE.glob("server/inputs/*.cc")]:
        texts = re.findall(r'"(?:[^"\\\n]|\\.)*"', re.sub(r"(?m)^ *//.*", "", path.read_text()))
        named |= {part for text in texts for name in re.findall(r"`([a-z_.]+)`", text) for part in name.split(".")}
        if path.name not in ("launch.cc", "report.cc"):
            assert not [text for text in texts if re.search(r'[" (]--[a-z]', re.sub("`.*?`", "", text))], path
    assert len(named) > 100 and named <= fields


def test_a_graphs_folders_are_read_alike(start_server):
    address = start_server("--insecure").address
    write("ogb/README", "")
    for name, text in {"edge": "0,1\n1,2\n", "node-feat": "0.5\n1.5\n2.5\n", "node-label": "0\n1\n0\n"}.items():
        write(f"ogb/raw/{name}.csv", text)
    Path("ogb/split").mkdir()
    write("ogb/split/time/test.csv", "1\n2\n")
    write("parts/_SUCCESS", "")
    write("parts/day=2/part-0.csv", "src,dst\n0,2\n")
    write("parts/day=10/part-0.csv", "src,dst\n1,0\n2,0\n")
    files = [{"name": str(path), "content": path.read_bytes()} for path in Path().rglob("*.csv")]
    table = [({"ogb": "ogb"}, 2), ({"ogb": "ogb/raw"}, 2), ({"edges": "parts", "features": "ogb/raw/node-feat.csv"}, 3)]
    with orrery.Client(address) as client, grpc.insecure_channel(address) as channel:
        for options, edges in table:
            expected = (edges, ["test"] if "ogb" in options else [])
            graph = json.loads(
                run("orrery", "--server", address, "--json", "gnn", "import", "--name=g", *words(options))
            )
            assert (int(graph["graph"]["edges"]), graph["graph"]["splits"]) == expected
            graph = client.import_graph("g", **options).graph
            assert (graph.edges, list(graph.splits)) == expected
            fields = {name: value if name == "ogb" else {"name": value} for name, value in options.items()}
            request = v1.RunJobRequest(request={"gnn_import": {"name": "g", **fields}, "manifest": {"files": files}})
            reply = channel.unary_unary("/orrery.v1.JobService/RunJob")(request.SerializeToString())
            graph = v1.RunJobResponse.FromString(reply).result.gnn_import.graph
            assert (graph.edges, list(graph.splits)) == expected
        Path("parts/day=2/part-1.csv").symlink_to("unmounted")
        assert "part-1.csv" in run(
            "orrery", "--server", address, "gnn", "import", "--name=g", *words(options), status=2
        )
        with pytest.raises(orrery.InvalidInput, match=r"part-1\.csv"):
            client.import_graph("g", **options)


def test_a_keyword_is_a_flag_or_the_field_that_an_error_names(client):
    run_of = dict(model="llama3-8b", cluster="dgx-h100", gpus=8, tp=8, tokens="1T")
    by_flags = client.simulate(**run_of, seq_len=1024, gpu_mtbf="1000h", host_bandwidth="100Gbps")
    by_fields = client.simulate(**run_of, sequence_length=1024, gpu_mtbf_ns=3.6e15, host_bits_per_second=1e11)
    assert orrery.job_of(by_fields).request() == orrery.job_of(by_flags).request()
    assert client.calibrate_link(latency="25us", overhead="5us", hops=2).link_latency_us == 10
    client.import_graph("g", edges=GNN_DATA / "edges.npy", features=GNN_DATA / "x.npy", memory="200MiB")
    done = client.gnn_infer(graph="g", model=GNN_DATA / "sage.pt", plain_stack=True, name="e", memory="300MiB")
    assert done.usage.memory_bytes == 300 << 20
    assert next(client.jobs()).plan == done.plan
    assert client.gnn_verify(set="e", expected=GNN_DATA / "sage.npy").matches


def test_python_looks_after_a_private_server():
    with orrery.Client() as client:
        first = client.topology(fabric="switch:4")
        client.set_retention(retention_s=3600)
        client.back_up("backup")
        with pytest.raises(orrery.InvalidInput, match="not empty"):
            client.back_up("backup")
        client.stop_server()
        assert not cli("server", "status")["running"]
        assert client.status().retention_s == 3600
    run("orrery", "admin", "restore", "backup", "--data-dir", "restored")
    with orrery.Client(data_dir="restored") as client:
        try:
            assert client.job(1).result() == first
        finally:
            client.stop_server()


def test_a_job_can_be_found_described_and_reported(client, server):
    result = client.simulate(**BARRIER, phys_topo="switch:4")
    with pytest.raises(orrery.InvalidInput):
        client.topology(fabric="switch:none")
    job = orrery.job_of(result)
    assert job.request().collective.size_bytes == 4096
    assert "stdout.log" in job.artifacts()
    assert [one.id for one in client.jobs(kind="simulate", state="succeeded")] == [job.id]
    assert list(client.jobs(kind="simulate", state="failed")) == []
    assert "&lt;html" in result._repr_html_()
    assert list(result.to_pandas("ranks")["wall_ns"]) == [rank.wall_ns for rank in result.ranks]
    printed = run("orrery", "--server", server.address, "topology", "switch:4")
    assert f"Job {next(client.jobs()).id}\n" in printed


def test_the_server_makes_a_sweeps_points(client):
    vary = {"size": ["1MiB", "2MiB"], "phys_topo": ["switch:2", "switch:4"]}
    table = client.sweep(vary=vary, simulate={"collective": "all_reduce"}).to_pandas()
    assert list(zip(table["size"], table["phys-topo"], strict=True)) == [
        (size, fabric) for size in vary["size"] for fabric in vary["phys_topo"]
    ]
    alone = client.simulate(collective="all_reduce", size="2MiB", phys_topo="switch:4")
    assert table["step_ms"].iloc[-1] == pytest.approx(alone.step_ms)


def test_a_server_gets_no_file_that_the_user_did_not_name():
    write("lab/config.txt", "TOPOLOGY_FILE star.txt\n")
    write("lab/star.txt", STAR)
    write("lab/secret.txt", "")
    builder = orrery.manifest.ManifestBuilder(v1.SimulateRequest(network=orrery.file("lab/config.txt")))
    manifest = v1.Manifest()
    builder.read("lab/star.txt", manifest)
    for ask, path in [(builder.read, "lab/secret.txt"), (builder.search, "lab/.."), (builder.read, ".ssh/star.txt")]:
        with pytest.raises(orrery.AccessDenied):
            ask(path, manifest)
    assert [file.name for file in manifest.files] == ["lab/star.txt"]
