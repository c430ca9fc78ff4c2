"""Sweeps on a real Slurm, whose arrays hold two tasks. `make check-system` runs it."""

from __future__ import annotations

import os
import signal
import subprocess
import time
import unittest
from collections.abc import Callable
from unittest import mock

from sandbox import SandboxTest
from shared_server import SharedServer

import orrery

GRID = ["--vary", "tp=2,3,4", "--", "simulate", "--model", "llama3-8b", "--cluster", "dgx-h100", "--gpus", "8"]
SLOW = ["--vary", "n=768,769", "--", "simulate", "--collective", "all_reduce", "--size", "1GiB"]
SLOW += ["--phys-topo", "switch:{n}", "--topo", "auto:1d", "--no-shortcuts"]


def tasks(state: str = "PD,R,CG") -> list[str]:
    command = ["squeue", "--noheader", "--array", f"--states={state}", "--format=%i"]
    return subprocess.check_output(command, text=True).split()


def partition(state: str) -> None:
    subprocess.check_call(["scontrol", "update", "PartitionName=main", f"State={state}"])


class SlurmTest(SandboxTest):
    def eventually(self, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)

    def submit_held(self) -> str:
        partition("DOWN")
        self.addCleanup(partition, "UP")
        job = str(self.orrery("--detach", "sweep", "--executor", "slurm", *GRID)["id"])
        self.eventually(lambda: len(tasks("PD")) == 3)
        return job

    def test_gives_the_local_rows_despite_a_lost_task_and_a_killed_server(self) -> None:
        job = self.submit_held()
        subprocess.check_call(["scancel", tasks("PD")[0]])
        os.kill(self.orrery("server", "status")["pid"], signal.SIGKILL)
        partition("UP")
        self.assertEqual(self.orrery("jobs", "result", job)["rows"], self.orrery("sweep", *GRID)["rows"])

    def test_ignores_the_users_filters(self) -> None:
        filters = {
            "SQUEUE_STATES": "CD",
            "SQUEUE_PARTITION": "absent",
            "SCANCEL_STATE": "SUSPENDED",
            "SBATCH_WAIT": "1",
        }
        with mock.patch.dict(os.environ, filters):
            rows = self.orrery("sweep", "--executor", "slurm", *GRID)["rows"]
        self.assertEqual(rows, self.orrery("sweep", *GRID)["rows"])
        self.orrery("jobs", "cancel", self.submit_held())
        self.eventually(lambda: not tasks())

    def test_survives_a_requeued_task(self) -> None:
        job = self.orrery("--detach", "sweep", "--executor", "slurm", *SLOW)["id"]
        self.eventually(lambda: tasks("R"))
        task = tasks("R")[0]
        subprocess.check_call(["scontrol", "requeue", task])
        self.eventually(lambda: task in tasks("PD"))
        # Slurm would hold it back for two minutes.
        subprocess.check_call(["scontrol", "update", f"JobId={task}", "StartTime=now"])
        rows = self.orrery("jobs", "result", job)["rows"]
        self.assertEqual([(row["error"], row["figures"][1]["value"]) for row in rows], [("", 768), ("", 769)])

    def test_cancelling_cancels_the_array(self) -> None:
        self.assertEqual(self.orrery("jobs", "cancel", self.submit_held())["state"], "JOB_STATE_CANCELLED")
        self.eventually(lambda: not tasks())

    def test_a_task_follows_no_link_out_of_the_allowed_roots(self) -> None:
        root = self.folder / "allowed"
        root.mkdir()
        for path in (root / "kept", root / "swapped", self.folder / "secret"):
            path.write_text("3 1 2\n2\n0 2 100Gbps 1us 0\n1 2 100Gbps 1us 0\n")
        collective = {"kind": "all_reduce", "size_bytes": 1024}
        points = [
            {
                "values": [name],
                "simulate": {"collective": collective, "fabric": {"file": {"server_path": str(root / name)}}},
            }
            for name in ("kept", "swapped")
        ]
        partition("DOWN")
        self.addCleanup(partition, "UP")
        with (
            SharedServer(self.folder, "--allow-slurm", "--allow-root", str(root)) as server,
            orrery.Client(server.address) as client,
        ):
            job = client.sweep.submit(axes=["file"], points=points, slurm={})
            self.eventually(lambda: len(tasks("PD")) == 2)
            (root / "swapped").unlink()
            (root / "swapped").symlink_to(self.folder / "secret")
            partition("UP")
            kept, swapped = server.orrery("jobs", "result", job.id)["rows"]
        self.assertEqual(kept["error"], "")
        self.assertIn("not below a folder that this server allows", swapped["error"])

    def test_passes_on_a_refusal(self) -> None:
        with self.assertRaisesRegex(RuntimeError, "invalid partition"):
            self.orrery("sweep", "--executor", "slurm", "--partition", "absent", *GRID)


if __name__ == "__main__":
    unittest.main()
