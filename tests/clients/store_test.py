"""A job is what was submitted, and stays until its owner says otherwise."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import LONG_SIMULATION, cli, eventually, run

import orrery
from orrery import v1

FABRIC = "3 1 2\n2\n0 2 1Gbps 1us 0\n1 2 1Gbps 1us 0\n"


def switch(hosts):
    return v1.TopologyRequest(fabric={"spec": f"switch:{hosts}"})


def test_a_job_is_not_mistaken_for_the_one_that_got_its_id(server, client):
    mine = client.submit(switch(2))
    server.kill()
    shutil.rmtree(server.folder)
    server.start()
    theirs = client.submit(switch(4))
    assert theirs.id == mine.id
    for call in (mine.status, mine.result, mine.cancel, mine.delete, lambda: mine.read("topology.txt")):
        with pytest.raises(orrery.NotFound, match="another job has that id"):
            call()
    assert theirs.result().hosts == 4


def test_a_request_id_names_one_request(client):
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: client.submit(switch(2), request_id="a").id, range(8))) == {"1"}
    with pytest.raises(orrery.InvalidInput, match="belongs to job 1, which has another request"):
        client.submit(switch(4), request_id="a")


def test_what_the_server_adds_to_a_request_does_not_make_it_another(start_server):
    Path("root").mkdir()
    Path("root/fabric").write_text(FABRIC)
    client = orrery.Client(start_server("--allow-root", "root").address)
    client.import_calibrations([v1.Calibration(name="c", table={"original": b"x"})])
    fabric = {"file": {"server_path": str(Path("root/fabric").resolve())}}
    single = v1.SimulateRequest(fabric=fabric, calibrations=[{"name": "c"}])
    for name, request in (
        ("a", single),
        ("b", v1.SweepRequest(axes=["n"], points=[{"values": ["1"], "simulate": single}])),
    ):
        assert client.submit(request, request_id=name).id == client.submit(request, request_id=name).id


def test_a_queued_import_of_a_file_that_has_changed_keeps_the_good_graph(start_server):
    Path("root").mkdir()
    edges, features = Path("root/edges.csv").resolve(), Path("root/features.csv").resolve()
    edges.write_text("0,1\n1,2\n")
    features.write_text("1.0\n2.0\n3.0\n")
    client = orrery.Client(start_server("--allow-root", "root", "--workers", "1").address)
    files = {path.stem: {"name": path.name, "server_path": str(path)} for path in (edges, features)}
    good = client.gnn_import(name="g", **files).graph
    ahead = client.simulate.submit(**LONG_SIMULATION)
    queued = [
        client.gnn_import.submit(name="g", **files),
        client.trace_summary.submit(traces={"files": [files["edges"]]}),
    ]
    edges.write_text("0,1\n")
    ahead.cancel()
    for job in queued:
        with pytest.raises(orrery.OrreryError, match=r"edges\.csv: the file has changed since the job was submitted"):
            job.result()
    assert list(client.gnn_data().graphs) == [good]


def test_a_child_without_roots_reads_no_file_of_the_server():
    Path("secret").write_text(FABRIC)
    Path("job").mkdir()
    request = v1.JobRequest(topology={"fabric": {"file": {"server_path": str(Path("secret").resolve())}}})
    Path("job/request").write_bytes(request.SerializeToString())
    run("orreryd", "--run-job", "job")
    assert b"not below a folder that this server allows" in Path("job/error").read_bytes()


def test_a_sweep_without_a_good_point_fails_and_says_why():
    said = run("orrery", "sweep", "--vary", "tp=3,5", "--", "simulate", "--model", "llama3-8b", "--gpus", 16, status=2)
    assert "every point of the sweep failed" in said and "tp=3: " in said and "tp=5: " in said


def test_old_jobs_go_with_their_uploads_and_unfinished_ones_stay():
    Path("fabric").write_text(FABRIC + "\n" * (1 << 20))
    cli("topology", "fabric")
    unfinished = orrery.Client().simulate.submit(**LONG_SIMULATION)
    assert run("orrery", "jobs", "delete", "--older-than", "1h") == "Deleted 0 jobs and 0 uploads.\n"
    assert run("orrery", "jobs", "delete", "--older-than", "0s") == "Deleted 1 job and 1 upload.\n"
    assert [job["id"] for job in cli("jobs", "list")["jobs"]] == [unfinished.id]
    assert not list(Path("private/store/blobs").iterdir())
    unfinished.cancel()
    assert orrery.Client().delete_jobs(older_than_s=0).jobs == 1
    for wrong in ([], ["1", "--older-than", "1h"]):
        assert "either ids or --older-than" in run("orrery", "jobs", "delete", *wrong, status=2)


def test_a_retention_outlasts_its_server_until_it_is_switched_off(server):
    assert "until they are deleted" in run("orrery", "admin", "retention")
    run("orrery", "admin", "retention", "1s")
    run("orrery", "server", "stop")
    run("orrery", "topology", "switch:2", "--detach")
    eventually(lambda: not cli("jobs", "list")["jobs"], "the expiry")
    run("orrery", "admin", "retention", "off")
    run("orrery", "server", "stop")
    assert cli("admin", "retention")["retention_s"] == "0"
    assert "--retention" in run("orrery", "--server", server.address, "admin", "retention", "1s", status=1)


def test_a_large_store_says_so_until_it_has_a_retention():
    def notes():
        return subprocess.run(["orrery", "jobs", "list"], text=True, capture_output=True, check=True).stderr

    assert notes() == ""
    run("orrery", "server", "stop")
    Path("private/store/blobs").mkdir(exist_ok=True)
    with Path("private/store/blobs", "0" * 64).open("wb") as sparse:
        sparse.truncate(6 << 30)
    assert "take 6 GiB" in eventually(notes, "the note")
    with pytest.warns(orrery.OrreryWarning, match="orrery admin retention"):
        orrery.Client()
    run("orrery", "admin", "retention", "30d")
    assert notes() == ""
