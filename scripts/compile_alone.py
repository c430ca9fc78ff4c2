"""Compiles each file named on stdin without the rest of its unit: compile_alone.py COMPILE_COMMANDS CLANG_FLAG..."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def commands_by_source(database: Path) -> dict[Path, tuple[str, list[str]]]:
    """The folder and the flags of the unit that holds each source."""
    found = {}
    for entry in json.loads(database.read_text()):
        unit = Path(entry["file"])
        words = shlex.split(entry["command"])
        sources = re.findall(r'^#include "(.*)"', unit.read_text(), re.MULTILINE) if "Unity" in unit.parts else []
        for source in sources:
            found[Path(source).resolve()] = entry["directory"], words[1 : words.index("-o")]
    return found


def main() -> int:
    commands = commands_by_source(Path(sys.argv[1]))
    # The others are compiled alone in every build.
    sources = [path for name in sys.stdin.read().splitlines() if (path := Path(name).resolve()) in commands]

    def compile_one(source: Path) -> int:
        folder, flags = commands[source]
        return subprocess.run(["clang++-22", *flags, *sys.argv[2:], source], cwd=folder, check=False).returncode

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(any(list(pool.map(compile_one, sources))))


if __name__ == "__main__":
    sys.exit(main())
