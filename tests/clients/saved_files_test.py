"""Files with their case changed, other separators or a title give the result of the clean file."""

from pathlib import Path

import pytest
from conftest import EXAMPLES, cli

import orrery
from orrery import v1

pytestmark = pytest.mark.filterwarnings("ignore::orrery.OrreryWarning")

TITLES = ["Cluster A", "2024 cluster A, east", "2024-05-01", "8 GPU runs", "[Cluster A] export"]


def file(text):
    return v1.InputFile(name="saved", content=text.encode())


def saved(text, separator):
    yield from (text, text.upper(), text.lower())
    yield from (f"{title}\n\n{text}" for title in TITLES)
    yield from (text.replace(separator, other) for other in ",;|\t")


def test_a_topology(client):
    for text in saved("3 1 2 # nodes switches links\n2\n0 2 65Gbps 14us 0\n1 2 65Gbps 14us 0\n", " "):
        (links,) = client.topology(fabric={"file": file(text)}).link_classes
        assert (links.count, links.bits_per_second, links.delay_ns) == (2, 65e9, 14e3), text


def test_a_spot_trace(client):
    def mean_instances(text):
        profile = {"model": "BERT", "settings": ["stages=1"]}
        return client.spot(profile=profile, trace=file(text), duration_ns=7200 * 10**9).average_instances

    for clean in [
        "0,add,a\n0,add,b\n3600000,remove,a\n7200000,remove,b\n",
        "2024-05-01T00:00:00Z,2\n2024-05-01T01:00:00Z,1\n2024-05-01T02:00:00Z,0\n",
    ]:
        for text in saved(clean, ","):
            assert mean_instances(text) == pytest.approx(1.5), text
    with pytest.raises(orrery.InvalidInput, match="saved:1"):
        mean_instances("2024-04-30 23:00:00 UTC,8\n" + clean)


def test_the_edges_of_a_graph(client):
    features = orrery.array([[1.0], [2.0], [3.0]])
    for title in TITLES[1:4]:
        graph = client.gnn_import(name="g", edges=file(f"{title}\n0 1\n1 2\n2 0\n"), features=features).graph
        assert graph.edges == 3, title
    assert (
        client.gnn_import(name="g", edges=file("0 1 is_cited_by\n1 2 is_cited_by\n"), features=features).graph.edges
        == 2
    )
    with pytest.raises(orrery.InvalidInput, match="saved:1: this line could be a title or a row"):
        client.gnn_import(name="g", edges=file("0 1\n"), features=features, labels=file("2001 cat\n5 dog\n"))


def test_a_benchmark_log(client):
    rows = "".join(
        f"{size} {size // 4} float sum -1 {10 + size / 1e4:.1f} 10.00 15.00 0\n" for size in (10**6, 10**7, 10**8)
    )
    prefixed = "".join(f"2024-05-01 12:00:00,123 INFO nccl: {row}\n" for row in rows.splitlines())
    for text in [*saved(rows, " "), prefixed]:
        log = file("#  size  count  type  redop  root  time  algbw  busbw  #wrong\n" + text)
        (table,) = client.calibrate_network(logs=[log], collective="all_reduce", worlds=[4]).tables
        assert (table.rows, table.bus_gb_per_s) == (3, pytest.approx(15)), text


def test_a_bandwidth_table(client):
    devices = "Device: 0 EPYC Processor\nDevice: 1 MI210 GPU-a\nDevice: 2 MI210 GPU-b\n"
    for text in saved(devices + "D/D 0 1 2\n0 30 14 14\n1 14 500 40\n2 14 40 600\n", " "):
        assert client.calibrate_link(bandwidth_table=file(text)).local_memory_gb_per_s == 550, text


@pytest.mark.parametrize("change", [str.upper, str.lower, str.title])
def test_a_cluster_whose_rates_have_lost_their_case(client, change):
    model = {"preset": "llama3-8b", "layout": {"tp": 8, "dp": 2}}
    text = change((EXAMPLES / "clusters/dgx-h100.yaml").read_text())
    result = client.simulate(model=model, cluster={"file": file(text)})
    assert result.step_ms == client.simulate(model=model, cluster={"preset": "dgx-h100"}).step_ms
    assert any("is taken to be bytes" in warning for warning in result.warnings)


def test_an_ns3_configuration_and_the_topology_that_it_names(client):
    Path("star").write_text("3 1 2\n2\n0 2 1Gbps 1us 0\n1 2 1Gbps 1us 0\n")
    collective = {"kind": "all_reduce", "size_bytes": 1 << 20}
    times = set()
    for gap in " ,;|":
        Path("config").write_text(f"TOPOLOGY_FILE{gap}star{gap}{gap}\nPACKET_PAYLOAD_SIZE{gap}100\n")
        times.add(client.simulate(collective=collective, network=orrery.file("config")).wall_ns)
        times.add(int(cli("simulate", "--collective", "all_reduce", "--size", "1M", "--network", "config")["wall_ns"]))
    Path("config").write_text("TOPOLOGY_FILE star\n")
    (with_small_packets,) = times
    assert with_small_packets > 1.2 * client.simulate(collective=collective, network=orrery.file("config")).wall_ns


def test_a_bare_title_in_yaml_is_named(client):
    with pytest.raises(orrery.InvalidInput, match="saved:1: .* start a title with '#'"):
        client.spot(profile={"file": file("My profile\n" + (EXAMPLES / "spot/profile.yaml").read_text())})
