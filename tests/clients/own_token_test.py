"""The token that a server makes when it is given none, and where clients may send one."""

import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from conftest import LONG_SIMULATION, run

import orrery


def test_its_owner_gets_in_and_nobody_else(server, monkeypatch):
    port = server.address.split(":")[1]
    for address in (server.address, f"localhost:{port}"):
        assert orrery.Client(address).status().running
        run("orrery", "--server", address, "jobs", "list")
    (records,) = Path("state/orrery/servers").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (records, server.folder / "token")] == [0o700, 0o600]

    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another user").resolve()))
    assert "needs a token" in run("orrery", "--server", server.address, "jobs", "list", status=1)
    with pytest.raises(orrery.AccessDenied):
        orrery.Client(server.address).status()
    assert orrery.Client(server.address, token_file=server.folder / "token").status().running


def test_the_token_to_hand_on_and_an_open_client_outlast_a_restart(server, client):
    token = (server.folder / "token").read_text().strip()
    assert client.status().running
    server.kill()
    early = orrery.Client(server.address)
    server.start()
    for each in (client, early, orrery.Client(server.address, token=token)):
        assert each.status().pid == server.process.pid
    assert token not in server.log.read_text()


def test_it_goes_over_tls_to_the_name_in_the_certificate(start_server):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key"]
    run("openssl", "req", "-x509", *key, "-subj", "/CN=s", "-addext", "subjectAltName=DNS:localhost", "-out", "pem")
    address = start_server("--tls-cert", "pem", "--tls-key", "key").address.replace("127.0.0.1", "localhost")
    assert orrery.Client(address, tls_ca="pem").status().running
    run("orrery", "--server", address, "--tls-ca", "pem", "jobs", "list")


class Successor(grpc.GenericRpcHandler):
    """Another program on the same port, which notes the token of each call and refuses it."""

    def __init__(self):
        self.tokens = []

    def service(self, call):
        self.tokens.append(dict(call.invocation_metadata).get("authorization"))


def test_whoever_takes_the_port_afterwards_gets_no_token(server, client):
    job = client.simulate.submit(**LONG_SIMULATION)
    screen, terminal = os.openpty()
    command = ["orrery", "--server", server.address, "jobs", "watch", job.id]
    watcher = subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    # It draws its progress bar once the server has answered.
    assert b"%" in os.read(screen, 4096)
    os.close(screen)  # Left unread, it would fill and block the watcher.
    server.kill()
    successor = Successor()
    other = grpc.server(ThreadPoolExecutor(1), [successor])
    other.add_insecure_port(server.address)
    other.start()
    for each in (client, orrery.Client(server.address)):
        with pytest.raises(orrery.OrreryError):
            each.status()
    run("orrery", "--server", server.address, "jobs", "list", status=1)
    assert watcher.wait() == 1
    other.stop(None)
    assert len(successor.tokens) >= 4 and set(successor.tokens) == {None}


def test_a_token_leaves_the_host_in_clear_only_on_request():
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        pytest.skip("this system has no user namespaces")
    Path("token").write_text("sesame")
    # In a network of its own, where the address leads nowhere.
    command = ["unshare", "-rn", "orrery", "--server", "10.0.0.1:7411", "--token-file", "token", "jobs", "list"]
    assert "in clear" in run(*command, status=2)
    assert "cannot reach" in run(*command, "--insecure", status=1)


def test_only_the_operator_lets_clients_run_sbatch(start_server, monkeypatch):
    Path("sbatch").write_text("#!/bin/sh\necho it ran >&2; exit 1\n")
    Path("sbatch").chmod(0o755)
    Path("scontrol").symlink_to("sbatch")
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    sweep = {"axes": ["a"], "points": [{"values": ["1"], "simulate": {}}], "slurm": {}}
    with pytest.raises(orrery.AccessDenied, match="--allow-slurm"):
        orrery.Client(start_server().address).sweep(**sweep)
    with pytest.raises(orrery.OrreryError, match="it ran"):
        orrery.Client(start_server("--allow-slurm").address).sweep(**sweep)


def test_a_client_waits_for_a_server_that_has_withdrawn_its_token(server, client):
    assert client.status().running
    Path("state").rename("withdrawn")
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(client.status)
        with pytest.raises(TimeoutError):
            status.result(0.5)
        Path("withdrawn").rename("state")
        assert status.result().running
