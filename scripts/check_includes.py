"""Fails if a library includes a header of one that its link list does not reach."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Library:
    folder: Path
    public: list[str]
    private: list[str]


def tracked(*patterns: str) -> list[Path]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *patterns, ":!tests"]
    return [path for name in subprocess.check_output(command, text=True).splitlines() if (path := Path(name)).exists()]


def read_libraries() -> dict[str, Library]:
    libraries = {}
    for file in tracked("*/CMakeLists.txt"):
        for name, links in re.findall(r"orrery_library\((\w+)([^)]*)\)", file.read_text()):
            public, _, private = links.partition("PRIVATE")
            libraries[name] = Library(file.parent, public.split(), private.split())
    return libraries


def reach(names: list[str], libraries: dict[str, Library]) -> set[str]:
    """These, and all that they pass on."""
    return set(names).union(*(reach(libraries[name].public, libraries) for name in names if name in libraries))


def main() -> int:
    libraries = read_libraries()
    owners = {library.folder: name for name, library in libraries.items()}
    faults = 0
    for file in tracked("*.cc", "*.h"):
        # A program has a link list of its own.
        if file.parent not in owners or file.name.endswith("_main.cc"):
            continue
        name = owners[file.parent]
        allowed = reach([name, *libraries[name].private], libraries)
        for header in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
            if (used := owners.get(Path(header).parent, name)) not in allowed:
                print(f"{file}: includes {header}, but {name} does not link {used}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
