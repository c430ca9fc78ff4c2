"""The tutorials' commands and the README's run, and print what those pages show."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from conftest import BUILD, EXAMPLES, SOURCE, run


def sessions(page):
    """Each command, with the lines that are shown below it."""
    for block in re.findall(r"```console\n(.*?)```", (SOURCE / page).read_text(), re.DOTALL):
        for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *shown = entry.splitlines()
            yield shlex.split(command), shown


def follow(page):
    Path("examples").symlink_to(EXAMPLES)
    commands = list(sessions(page))
    assert commands
    for (program, *arguments), shown in commands:
        printed = run(sys.executable if program == "python" else program, *arguments)
        pattern = "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line) + r"\n" for line in shown)
        assert re.match(pattern, printed), f"{page} shows\n" + "\n".join(shown) + f"\nbut it is\n{printed}"


@pytest.mark.parametrize("page", ["README.md", *(f"docs/tutorials/{name}.md" for name in ("trace", "plan", "spot"))])
def test_a_page_shows_real_output(page):
    follow(page)


def test_the_gnn_tutorial_shows_real_output():
    pytest.importorskip("torch_geometric", reason="`make check-models` runs it")
    follow("docs/tutorials/gnn.md")


def test_the_generated_pages_are_current():
    pytest.importorskip("grpc_tools")
    run(sys.executable, SOURCE / "scripts/write_reference.py", BUILD / "bin", "fresh")
    for name in ("commands.md", "api.md"):
        assert Path("fresh", name).read_text() == (SOURCE / "docs/reference" / name).read_text(), "run `make reference`"


def test_the_manuals_links_lead_to_files():
    for page in [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
