"""The private server of a data directory. The CLI starts it, so that both follow one set of rules."""

import json
import os
import shutil
import subprocess
import warnings
from pathlib import Path

from orrery.errors import OrreryWarning, Unavailable
from orrery.text import StrPath


class PrivateServer:
    def __init__(self, data_dir: StrPath | None) -> None:
        program = shutil.which("orrery")
        if program is None:
            raise Unavailable("no server was named, and `orrery`, which starts a private one, is not on the PATH")
        self._command = [os.path.abspath(program), "--json"]
        if data_dir is not None:
            self._command += ["--data-dir", os.path.abspath(os.path.expanduser(data_dir))]
        self.start()
        status = json.loads(self._run("server", "status"))
        for text in status["warnings"]:
            warnings.warn(text, OrreryWarning, stacklevel=3)
        self.address: str = status["address"]
        socket = Path(self.address.removeprefix("unix:"))
        # Later starts must find this directory, whatever becomes of the environment and the working directory.
        self._command[2:] = ["--data-dir", str(socket.parent.parent)]
        # A socket's path holds at most 107 bytes.
        self._folder = os.open(socket.parent, os.O_PATH | os.O_DIRECTORY)
        self.target = f"unix:/proc/self/fd/{self._folder}/{socket.name}"

    def start(self) -> None:
        """Does nothing to a server that runs."""
        self._run("jobs", "list", "--limit", "1")

    def stop(self) -> None:
        self._run("server", "stop")

    def close(self) -> None:
        os.close(self._folder)

    def _run(self, *arguments: str) -> bytes:
        environment = {name: value for name, value in os.environ.items() if name != "ORRERY_SERVER"}
        done = subprocess.run([*self._command, *arguments], env=environment, capture_output=True, check=False)
        if done.returncode != 0:
            raise Unavailable(f"cannot reach the private server: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout
