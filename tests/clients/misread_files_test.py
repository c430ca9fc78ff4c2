"""Files and flags that could be misread give the right answer, or an error that names the place."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from conftest import EXAMPLES, cli, run

import orrery
from orrery import v1

pytestmark = pytest.mark.filterwarnings("ignore::orrery.OrreryWarning")

HOUR_NS = 3600 * 10**9
STAR = "3 1 2\n2\n0 2 1Gbps 1us 0\n1 2 1Gbps 1us 0\n"
ALL_REDUCE = ("simulate", "--collective", "all_reduce", "--size", "1M", "--world", 2)
SIZES = [1 << power for power in range(22, 28)]


def micros(size):
    return 1 + size / 1e4


def file(text):
    return v1.InputFile(name="saved", content=text.encode())


def refusal(*arguments):
    return run("orrery", *arguments, status=2)


def spot(client, trace, *settings, hours=2):
    profile = {"model": "BERT", "settings": ["stages=1", *settings]}
    return client.spot(profile=profile, trace=file(trace), duration_ns=hours * HOUR_NS)


def events(hour):
    return f"0,add,a\n0,add,b\n{hour / 2:.10g},remove,a\n{2 * hour},remove,b\n"


@pytest.mark.parametrize(
    ("header", "hour"),
    [
        ("seconds,event,instance", 3600),
        ("time_s,what,who", 3600),
        ("Trace of May\nTime (min),Action,Node", 60),
        ("hours,event,instance", 1),
        ("# timeSec,event,instance", 3600),
        ("time,event,instance\ns,,", 3600),
        ("# Of May. Times are seconds.", 3600),
        ("Timestamps in minutes\ntime,event,instance", 60),
        ("time,event,instance", 3_600_000),
        ("# Two days, zone a, p3\nTwo hours of a cluster", 3_600_000),
    ],
)
def test_a_spot_trace_counts_in_the_unit_of_its_header(client, header, hour):
    assert spot(client, f"{header}\n{events(hour)}").average_instances == pytest.approx(1.25)


@pytest.mark.parametrize("header", ["time (ticks),event,instance", "Two days,zone a,p3", "time,event,node,unit"])
def test_a_unit_that_is_in_doubt_is_refused(client, header):
    with pytest.raises(orrery.InvalidInput, match="saved:1"):
        spot(client, f"{header}\n{events(3600)}")


def test_a_spot_trace_that_is_cut_short_loses_only_that_row(client):
    result = spot(client, events(3_600_000) + "7200000,ad")
    assert result.average_instances == pytest.approx(1.25)
    assert any("saved:5: this row is incomplete" in warning for warning in result.warnings)


def test_a_capacity_caps_any_trace(client):
    dice = random.Random(1)
    for capacity in (1, 3, 5, 50):
        counts = [dice.randint(0, 8) for _ in range(12)]
        live, rows = [], []
        for hour, count in enumerate(counts):
            while len(live) > count:
                rows.append(f"{hour},remove,{live.pop(dice.randrange(len(live)))}\n")
            while len(live) < count:
                live.append(f"node{len(rows)}")
                rows.append(f"{hour},add,{live[-1]}\n")
        expected = sum(min(count, capacity) for count in counts) / len(counts)
        ticks = json.dumps({"metadata": {"gap_seconds": 3600}, "data": counts})
        for trace in (ticks, "hours,event,name\n" + "".join(rows)):
            assert spot(client, trace, f"capacity={capacity}", hours=12).average_instances == pytest.approx(expected)


def test_the_capacity_of_a_built_in_profile_caps_no_trace(client):
    assert spot(client, '{"metadata": {"gap_seconds": 7200}, "data": [64]}').average_instances == pytest.approx(64)


@pytest.mark.parametrize(
    "setting",
    [
        "step_ms: [4,310, 2,390]",
        "step_ms: [4,310,2,390]",
        "step_ms: [1,050, 990]",
        "step_ms: [\n  124,310.5,\n  112,390.5]",
        "step_ms: {1: 4,310, 2: 2,390}",
        "slowdown: [1,5, 1,4]",
        "stage_choices: [8, 1,024]",
    ],
)
def test_a_comma_that_may_be_within_a_number_is_refused(client, setting):
    with pytest.raises(orrery.InvalidInput, match=f"saved:1: {setting.split(':')[0]}"):
        client.spot(profile={"model": "BERT", "file": file(setting)})


def test_a_list_may_leave_out_its_spaces(client):
    def steps(text):
        return client.spot(profile={"model": "BERT", "file": file(text)}, seed=1).steps

    assert steps('{"step_ms":[900,610,505]}') == steps("step_ms: [900, 610, 505]")
    with pytest.raises(orrery.InvalidInput, match="saved:1: data: '1,024'"):
        spot(client, '{"metadata": {"gap_seconds": 60}, "data": [8, 1,024]}')


def benchmark(client, text):
    return client.calibrate_network(logs=[file(text)], collective="all_reduce", worlds=[2])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("size,time\n", "{size},{us:.1f}\n"),
        ("size,type,time,algbw,busbw,#wrong\n", '{size},"float",{us:.1f},10.00,10.00,"0"\n'),
        ("size,time,algbw\n", "{size},{us:.1f},10.00\n"),
        ("", '{{"size": {size}, "time": {us:.1f}}}\n'),
        ('{"results": [\n', '{{"size": {size}, "out_of_place": {{"time": {us:.1f}}}}},\n'),
        ("# size count type redop root time algbw busbw\n", "{size} 1 float sum -1 {us:.1f} 10.00 10.00 0\n"),
    ],
)
def test_a_benchmark_that_is_cut_anywhere_in_its_last_row_keeps_its_rate(client, header, row):
    *whole, last = (row.format(size=size, us=micros(size)) for size in SIZES)
    for length in range(1, len(last)):
        (table,) = benchmark(client, header + "".join(whole) + last[:length]).tables
        assert table.rows in (5, 6), last[:length]
        assert table.bus_gb_per_s == pytest.approx(10, rel=1e-3), last[:length]
    cut = benchmark(client, header + "".join(whole) + last[: last.index("13422.8") + 3])
    assert any("cut short" in warning for warning in cut.warnings)


@pytest.mark.parametrize("header", ["size,time (milliseconds)", "size,time\nB,ms"])
def test_a_benchmark_counts_in_the_unit_of_its_header(client, header):
    rows = "".join(f"{size},{micros(size) / 1000}\n" for size in SIZES)
    assert benchmark(client, f"{header}\n{rows}").tables[0].bus_gb_per_s == pytest.approx(10)


def test_a_benchmark_takes_only_the_size_and_time_of_its_collective(client):
    rows = "".join(f"8,{size},{micros(size)}\n" for size in SIZES)
    for header in (
        "start_time,size,time_us",
        "group_size,bytes,time_us",
        "setup_time,size,time",
        "min_time,size,avg_time",
    ):
        assert benchmark(client, f"{header}\n{rows}").tables[0].bus_gb_per_s == pytest.approx(10), header
    for header in ("run,size (elements),time_us", "cpu_time,size,gpu_time"):
        with pytest.raises(orrery.InvalidInput, match="one column size, in bytes, and one column time"):
            benchmark(client, f"{header}\n{rows}")


def test_the_ranks_of_rccl_tests_are_processes(client):
    records = [{"name": "AllReduce", "ranks": 2, "gpusPerRank": 8, "size": size, "time": size / 1e4} for size in SIZES]
    csv = "\n".join(",".join(map(str, row)) for row in [records[0], *(record.values() for record in records)])
    for text in (csv, json.dumps(records)):
        assert client.calibrate_network(logs=[file(text)]).tables[0].ranks == 16


@pytest.mark.parametrize(
    "printed", ["{'size': 8, 'time': 2}", '{"size": "big", "hosts": 2}', "{'size': 8, 'time': 1,\n 'debug': None}"]
)
def test_a_log_may_start_with_a_printed_dictionary(client, printed):
    for header, row in [("size,time\n", "{},{}\n"), ("", "{} 1 float sum -1 {:.1f} 10.00 10.00 0\n")]:
        text = f"{printed}\n{header}" + "".join(row.format(size, micros(size)) for size in SIZES)
        (table,) = benchmark(client, text).tables
        assert (table.rows, table.bus_gb_per_s) == (6, pytest.approx(10, rel=1e-3))


def test_an_imported_table_holds_only_runs():
    Path("all.csv").write_text("mode,world,alpha_us\n,2,0.5\n")
    assert "all.csv:2" in refusal("calibration", "import", "all.csv")
    text = "mode,world,alpha_us\nTotal,6,2\n,ranks,us\ncalibrate,2,0.5\ncalibrate,4,1.5\n"
    text += "Average of runs,3,1\nStd dev,1,0.7\n,3,1\nExported today\n"
    Path("all.csv").write_text(text)
    (record,) = cli("calibration", "import", "all.csv")["calibrations"]
    assert [row["cells"][1] for row in record["table"]["rows"]] == ["2", "4"]
    assert run("orrery", "calibration", "export", "all", "--csv") == text


def test_a_second_file_is_refused_where_one_counts():
    for command, first, second in [
        (("spot",), "--spot-instance-trace", "--spot-instance-trace"),
        (("gnn", "import"), "--ogb", "--ogb"),
        (ALL_REDUCE, "--system", "--system-configuration"),
        (("simulate",), "--workload", "--workload-configuration"),
    ]:
        assert "is given both 'a' and 'b'" in refusal(*command, first, "a", second, "b")
    assert "thousands mark" in refusal("calibrate", "network", "log", "--world", "1,024")


def test_the_edges_of_several_files_are_joined():
    Path("a").write_text("0 1\n1 2\n")
    Path("b").write_text("target,source\n1,2\n0,1\n0,0\n")
    Path("x").write_text("1\n2\n3\n")
    graph = cli("gnn", "import", "--name", "g", "--edges", "a", "--edges", "b", "--features", "x")["graph"]
    assert (int(graph["edges"]), graph["reverse_share"]) == (5, 1)


def test_no_file_of_the_same_name_stands_in_for_a_topology(client):
    Path("star.txt").write_text(STAR)
    Path("config").write_text("TOPOLOGY_FILE other/star.txt\n")
    assert "'other/star.txt' was not found" in refusal(*ALL_REDUCE, "--network", "config")
    with pytest.raises(orrery.InvalidInput, match="'other/star.txt' was not found"):
        client.simulate(collective={"kind": "all_reduce", "size_bytes": 8}, network=orrery.file("config"))


def test_the_default_files_of_run_ns3_are_only_for_recorded_workloads():
    model = ("simulate", "--model", "llama3-8b", "--cluster", "dgx-h100", "--tp", 2, "--phys-topo", "switch:2")
    before = [cli(*command)["wall_ns"] for command in (ALL_REDUCE, model)]
    for name, text in [
        ("system/system.json", '{"endpoint-delay": 100000}'),
        ("ns3/config.txt", "PACKET_PAYLOAD_SIZE 100\n"),
        ("topos/2_nodes_1_switch_topology.txt", STAR),
    ]:
        path = Path("configs/astra-sim", name)
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert [cli(*command)["wall_ns"] for command in (ALL_REDUCE, model)] == before

    cli("trace", "convert", EXAMPLES / "traces/cifar10", "-o", "et")
    Path("config").write_text("TOPOLOGY_FILE placeholder.txt\n")
    warnings = cli("simulate", "--workload", "et", "--network", "config")["warnings"]
    assert any("'placeholder.txt' is taken to be configs/astra-sim/topos/2_nodes" in text for text in warnings)


def test_a_converted_workload_replaces_a_larger_one(client):
    def leave_earlier_files():
        shutil.rmtree("et", ignore_errors=True)
        os.mkdir("et")
        for name in ("et.cifar10.2.et", "et.cifar10.3.et.gz", "comm_groups.cifar10.json", "et.other.5.et"):
            Path("et", name).touch()

    expected = ["et.cifar10.0.et", "et.cifar10.1.et", "et.other.5.et"]
    leave_earlier_files()
    cli("trace", "convert", EXAMPLES / "traces/cifar10", "-o", "et")
    assert sorted(os.listdir("et")) == expected
    leave_earlier_files()
    client.trace_convert.submit(traces=orrery.traces(EXAMPLES / "traces/cifar10")).download("et")
    assert sorted(os.listdir("et")) == expected


@pytest.mark.parametrize("network", [("--phys-topo", "switch:2"), ("--hops", 2)])
def test_a_stored_link_calibration_reproduces_its_measurement(network):
    assert cli("calibrate", "link", "--latency", "25us", *network, "--name", "link")["link_latency_us"] == 12.5
    again = cli("simulate", "--collective", "all_reduce", "--size", 16, "--world", 2, "--calibration", "link")
    assert int(again["wall_ns"]) == pytest.approx(25_000, rel=1e-3)
    if "--phys-topo" in network:
        assert " 12500ns " in Path("topology.calibrated.txt").read_text()
    # Quicker than NCCL usually is, even on links without latency.
    cli("calibrate", "link", "--latency", "8us", *network, "--name", "quick")
    again = cli("simulate", "--collective", "all_reduce", "--size", 16, "--world", 2, "--calibration", "quick")
    assert int(again["wall_ns"]) == pytest.approx(8_000, rel=1e-3)
    too_fast = ("calibrate", "link", "--latency", "25us", *network, "--size", "1G", "--name", "none")
    assert "nothing reproduces" in refusal(*too_fast)


def test_a_folder_that_cannot_be_listed_is_an_error(client, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    Path("closed").mkdir()
    Path("closed/et.0.et").touch()
    with monkeypatch.context() as patched, pytest.raises(orrery.InvalidInput, match="cannot list closed"):
        patched.setattr(os, "listdir", refuse)  # Root may list any folder.
        client.simulate(traces=orrery.chakra("closed/et"))
