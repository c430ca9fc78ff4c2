"""Tokens, TLS and limits from Python and grpcurl, and the examples of the manual."""

import re
import sys
from pathlib import Path

import grpc
import pytest
from conftest import EXAMPLES, SOURCE, cli, run

import orrery
from orrery import v1

TOKEN = "0123456789abcdef0123456789abcdef"


def certify(name):
    """A certificate for 127.0.0.1 that is its own authority."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", *key, *subject, "-out", f"{name}.pem")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (SOURCE / "docs/clients.md").read_text(), re.DOTALL)


def test_a_path_tells_nothing_of_folders_outside_the_roots(start_server):
    for folder in ("root/inner", "outside"):
        Path(folder).mkdir(parents=True)
    Path("root/fabric").write_text("2 0 1\n\n0 1 1Gbps 1us 0\n")
    client = orrery.Client(start_server("--allow-root", "root").address)

    def hosts(detour):
        return client.topology(fabric={"file": {"server_path": f"{Path.cwd()}/{detour}/../root/fabric"}}).hosts

    assert [hosts(detour) for detour in ("root/inner/..", "outside", "absent")] == [2, 2, 2]


def test_a_file_inside_a_request_counts_as_an_upload(start_server):
    with grpc.insecure_channel(start_server("--insecure", "--max-upload", "1MiB").address) as channel:
        call = v1.SubmitJobRequest(request={"topology": {"fabric": {"file": {"name": "f", "content": b"x" * 2**21}}}})
        with pytest.raises(grpc.RpcError, match="f: this server takes files of at most 1 MiB"):
            channel.unary_unary("/orrery.v1.JobService/SubmitJob")(call.SerializeToString())


def test_a_request_past_the_limit_is_refused(start_server):
    client = orrery.Client(start_server("--max-request", "1MiB").address)
    with pytest.raises(orrery.LimitExceeded):
        client.topology(fabric={"spec": "x" * 2**21})
    client.import_calibrations([v1.Calibration(name="c", table={"original": b"x" * 600_000})])
    with pytest.raises(orrery.LimitExceeded, match="--max-request"):
        client.simulate(calibrations=[{"name": "c"}] * 2)


def test_the_points_of_a_sweep_share_one_copy_of_a_calibration(client):
    points = [{"size_bytes": size, "time_us": 10 + size / 1e4} for size in range(1024, 1024 * 501, 1024)]
    curve = {"collective": "all_reduce", "ranks": 4, "hosts": 1, "points": points, "latency_us": 10}
    client.import_calibrations([v1.Calibration(name="c", network={"curves": [curve]})])
    single = {"collective": {"kind": "all_reduce", "size_bytes": 102400, "world": 4}, "calibrations": [{"name": "c"}]}
    point = v1.SweepPoint(values=["1"], simulate=single)
    assert client.sweep(axes=["a"], points=[point] * 2).rows[1].figures[0].value == pytest.approx(0.02024, rel=1e-3)
    # A copy for each would pass the 256 MiB of a request.
    assert client.sweep.submit(axes=["a"], points=[point] * 50_000).cancel().state != v1.JOB_STATE_FAILED


@pytest.fixture
def guarded(start_server):
    Path("token").write_text(f"#somebody@example.com\n#{TOKEN[::-1]}\n{TOKEN}\n")
    return lambda *options: start_server("--token-file", "token", *options)


def test_only_the_right_token_is_let_in(guarded):
    address = guarded().address
    Path("saved").write_bytes(b"#Zo\xeb@example.com\r\n %s#mine\r\nanother\r\n" % TOKEN.encode())
    for right in ({"token": TOKEN}, {"token_file": "saved"}):
        with orrery.Client(address, **right) as client:
            assert client.topology(fabric={"spec": "switch:4"}).hosts == 4
    for wrong in ({}, {"token": TOKEN[::-1]}, {"token": f"#{TOKEN[::-1]}"}, {"token": "#somebody@example.com"}):
        with orrery.Client(address, **wrong) as client, pytest.raises(orrery.AccessDenied):
            client.status()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"token": "a\nb"}, "ASCII"),
        ({"token": ""}, "ASCII"),
        ({"token_file": "absent"}, "cannot read absent"),
        ({"token": "a", "token_file": "b"}, "not both"),
        ({"tls_ca": ""}, "cannot read"),
        ({"tls_ca": SOURCE / "LICENSE"}, "PEM"),
        ({"tls_cert": "a"}, "go together"),
        ({"token": "a"}, "named server"),
        ({"server": "orrery.invalid:7411", "token": "a"}, "in clear"),
    ],
)
def test_wrong_credentials_are_refused_before_any_call(options, cause):
    with pytest.raises(orrery.InvalidInput, match=cause):
        orrery.Client(**options)


def test_mutual_tls_checks_both_sides(guarded):
    for name in ("server", "user", "other"):
        certify(name)
    address = guarded("--tls-cert", "server.pem", "--tls-key", "server.key", "--tls-client-ca", "user.pem").address
    right = {"token": TOKEN, "tls_ca": "server.pem", "tls_cert": "user.pem", "tls_key": "user.key"}
    too_large_to_inline = b"3 1 2\n2\n0 2 1Gbps 1us 0\n1 2 1Gbps 1us 0\n" + b"\n" * 50_000
    with orrery.Client(address, **right) as client:
        assert client.topology(fabric={"file": {"name": "pair.txt", "content": too_large_to_inline}}).hosts == 2
    for change in (
        {"tls_ca": "other.pem"},
        {"tls_cert": "other.pem", "tls_key": "other.key"},
        {"tls_cert": None, "tls_key": None},
    ):
        with orrery.Client(address, **right | change) as client, pytest.raises(orrery.Unavailable):
            client.status()
    tls = ["-cacert", "server.pem", "-cert", "user.pem", "-key", "user.key"]
    assert "orrery.v1.JobService" in run("grpcurl", *tls, address, "list")


def test_an_upload_past_the_limit_is_refused(start_server):
    address = start_server("--max-upload", "1MiB").address
    with orrery.Client(address) as client, pytest.raises(orrery.LimitExceeded, match="--max-upload"):
        client.topology(fabric={"file": {"name": "large.txt", "content": bytes(8 << 20)}})


def test_the_manuals_grpcurl_and_python_examples_run(guarded):
    (script,) = (block for block in blocks("sh") if "grpcurl" in block)
    said = run("bash", "-eo", "pipefail", "-c", script.replace("127.0.0.1:7411", guarded().address))
    wall_ns = cli("simulate", "--collective", "all_reduce", "--size", "1MiB", "--phys-topo", "switch:8")["wall_ns"]
    assert "rpc SubmitJob" in said and "JOB_STATE_SUCCEEDED" in said and "sys[7]" in said
    assert re.search(rf'"wall_?[nN]s": "{wall_ns}"', said)

    Path("examples").symlink_to(EXAMPLES)
    assert float(run(sys.executable, "-c", *blocks("python"))) > 0
