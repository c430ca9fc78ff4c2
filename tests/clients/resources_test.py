"""Strangers use up nothing that a job needs, and a job that lacks something waits."""

import resource
import socket
import subprocess
import threading
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import pytest
from conftest import LONG_SIMULATION, eventually

import orrery
from orrery import v1

SMALL = {"fabric": {"spec": "switch:4"}}


@contextmanager
def idle_connections(address, count):
    host, port = address.split(":")
    with ExitStack() as held:
        yield [held.enter_context(socket.create_connection((host, int(port)))) for _ in range(count)]


def test_more_idle_connections_than_descriptors_stop_neither_jobs_nor_new_clients(start_server):
    server = start_server("--workers", "1", wrapper=["prlimit", "--nofile=256"])
    client = orrery.Client(server.address)
    first = client.simulate.submit(**LONG_SIMULATION)
    queued = [client.topology.submit(**SMALL) for _ in range(3)]
    with idle_connections(server.address, 400), idle_connections(server.metrics, 100):
        first.cancel()
        assert [(job.result().hosts, job.status().attempts) for job in queued] == [(4, 1)] * 3
        assert orrery.Client(server.address).status().running
        # The idle ones would keep a server that takes one connection at a time for minutes.
        assert b"orrery_jobs" in urllib.request.urlopen(f"http://{server.metrics}/metrics", timeout=25).read()


def test_idle_clients_make_room_for_new_ones_and_come_back(start_server):
    server = start_server(wrapper=["prlimit", "--nofile=128"])
    clients = [orrery.Client(server.address) for _ in range(40)]
    assert all(client.status().running for client in clients * 2)


def test_a_job_waits_for_descriptors(start_server):
    server = start_server("--workers", "1")
    client = orrery.Client(server.address)
    first = client.simulate.submit(**LONG_SIMULATION)
    job = client.topology.submit(**SMALL)
    eventually(lambda: first.status().stage, "the first job")
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    first.cancel()
    eventually(lambda: "Too many open files" in job.status().stage, "the shortage")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    assert job.result().hosts == 4


@pytest.fixture
def stall():
    """Makes request streams that send nothing until the test ends."""
    over = threading.Event()

    def nothing():
        over.wait()
        yield from ()

    yield nothing
    over.set()


def test_a_stranger_is_refused_before_its_request_arrives(server, stall):
    with grpc.insecure_channel(server.address) as channel:
        for name in ("Job", "File", "Calibration", "Server", "Gnn"):
            service = v1.Job.DESCRIPTOR.file.pool.FindServiceByName(f"orrery.v1.{name}Service")
            for method in service.methods:
                call = channel.stream_stream(f"/{service.full_name}/{method.name}")(stall(), timeout=60)
                assert call.code() == grpc.StatusCode.UNAUTHENTICATED, method.name


def test_senders_that_stall_hold_up_no_submission(server, client, stall):
    token = [("authorization", "Bearer " + (server.folder / "token").read_text().strip())]
    with grpc.insecure_channel(server.address) as channel:
        submit = channel.stream_stream("/orrery.v1.JobService/SubmitJob")
        stalled = [submit(stall(), metadata=token) for _ in range(4)]
        assert [client.topology(**SMALL).hosts for _ in range(3)] == [4] * 3
        assert not any(call.done() for call in stalled)


def test_strangers_get_few_threads_for_reflection(server, client, stall):
    with grpc.insecure_channel(server.address) as channel:
        reflect = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        calls = [reflect(stall()) for _ in range(300)]
        eventually(lambda: sum(not call.done() for call in calls) <= 64, "the refusals")
        assert client.status().running


def test_the_health_service_says_when_the_disk_is_full(start_server):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "."], check=False).returncode != 0:
        pytest.skip("this system has no user namespaces")
    Path("server0").mkdir()
    small_disk = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=100m none server0 && cd server0 && exec "$@"',
        "sh",
    ]
    server = start_server(wrapper=small_disk)
    filler = Path(f"/proc/{server.process.pid}/cwd/filler")
    serving, not_serving = b"\x08\x01", b"\x08\x02"
    with grpc.insecure_channel(server.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"") == serving
        filler.write_bytes(bytes(60 << 20))
        eventually(lambda: check(b"") == not_serving, "the full disk")
        filler.unlink()
        eventually(lambda: check(b"") == serving, "the recovery")


def test_a_stranger_who_sends_much_is_cut_off(server):
    with grpc.insecure_channel(server.address) as channel:
        check = channel.unary_unary("/grpc.health.v1.Health/Check")

        def refused():
            try:
                check(b"\x12\x80\x80\x80\x04" + bytes(8 << 20))  # A field that nobody knows.
            except grpc.RpcError as error:
                return error.code() == grpc.StatusCode.UNAVAILABLE
            return False

        assert not refused()
        eventually(refused, "the cut")
