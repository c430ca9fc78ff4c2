"""An installed tree, and the C++ library as an outside project finds it there."""

from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, TOOLCHAIN, cli, run


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(TOOLCHAIN / "build/bin/cmake", "--install", BUILD, "--prefix", "tree", cwd=folder)
    return (folder / "tree").rename(folder / "moved tree")


def test_the_tree_can_be_moved_and_loads_nothing_from_the_checkout(tree):
    loaded = run("ldd", *tree.glob("bin/*"))
    assert "moved tree/bin/../lib/orrery/librocksdb" in loaded and "moved tree/bin/../lib/orrery/libdnnl" in loaded
    assert str(SOURCE) not in loaded and str(TOOLCHAIN.resolve()) not in loaded and "not found" not in loaded
    Path("link").symlink_to(tree / "bin/orrery")
    assert "on 2 ranks" in run("env", "PATH=", "./link", "simulate", "--collective", "barrier", "--world", 2)
    assert "rocksdb" in (tree / "share/orrery/licenses/PACKAGES.txt").read_text()
    assert "orrery" in (tree / "share/zsh/site-functions/_orrery").read_text()


def test_the_example_builds_against_it_and_agrees_with_the_cli(tree, server):
    run("cmake", "-S", tree / "share/orrery/examples/cpp", "-B", "example", "-GNinja", f"-DCMAKE_PREFIX_PATH={tree}")
    run("cmake", "--build", "example")
    assert "moved tree/lib/orrery/libgrpc++" in run("ldd", "example/all_reduce")

    cli("topology", "torus:4x4", "-o", "torus.txt")
    wall_ns = cli("simulate", "--collective", "all_reduce", "--size", "1GiB", "--phys-topo", "torus.txt")["wall_ns"]
    cli("server", "stop")
    for address in ([], [server.address]):
        assert run("example/all_reduce", "torus.txt", *address) == f"16 ranks: {wall_ns} ns\n"
    assert "moebius" in run("example/all_reduce", "moebius:3", status=1)
