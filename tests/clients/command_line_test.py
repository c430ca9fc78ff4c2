"""--help and shell completion, for every command that there is."""

import functools
import re
import shlex
from pathlib import Path

from conftest import EXAMPLES, run


def section(text, heading):
    found = re.search(rf"^{heading}:\n((?:  .*\n)+)", text, re.MULTILINE)
    return found[1] if found else ""


def names_in(text):
    """The first column of --help."""
    columns = re.findall(r"^  ([\w-]+(?:, [\w-]+)*)", text.split("\nExample:")[0], re.MULTILINE)
    return {name for column in columns for name in column.split(", ")}


@functools.cache
def helps(*command):
    text = run(*command, "--help")
    found = {command: text}
    for name in names_in(section(text, "Commands")):
        found = found | helps(*command, name)
    return found


def candidates(*words):
    return {line.split("\t")[0] for line in run("orrery", "__complete", *words).splitlines()}


def test_every_command_has_an_example_that_uses_it_with_options_that_exist():
    everything = helps("orrery") | helps("orreryd")
    assert ("orrery", "gnn", "import") in everything
    options_of = {command: names_in(text) for command, text in everything.items()}
    options_of["orrery", "sweep"] |= (
        options_of["orrery", "simulate"] | options_of["orrery", "spot"]
    )  # It passes them on.
    for command, text in everything.items():
        example = section(text, "Example").replace("\\\n", " ")
        uses = [shlex.split(use) for use in re.findall(r"\borreryd? [^\n|)>]*", example)]
        assert any(set(command) <= set(words) for words in uses), f"{command} has no example"
        for words in uses:
            chosen = (words[0],)
            for word in words[1:]:
                chosen += (word,) if (*chosen, word) in everything else ()
            options = {word.split("=")[0] for word in words if re.match(r"--?[a-z]", word)}
            assert options <= options_of[chosen], words


def test_completion_offers_what_help_lists():
    for command, text in helps("orrery").items():
        shells = {"bash", "zsh", "fish"} if command[-1] == "completion" else set()
        assert candidates(*command[1:], "") == names_in(section(text, "Commands")) | shells
        assert candidates(*command[1:], "-") == {name for name in names_in(text) if name.startswith("-")}


def test_every_choice_that_completion_offers_is_accepted():
    collective = ["simulate", "--dry-run", "--size", "1MiB", "--phys-topo", "switch:2"]
    model = ["simulate", "--dry-run", "--gpus", "8"]
    for command, option, count in [
        (collective, "--collective", 9),
        ([*collective, "--collective", "all_reduce"], "--rate-control", 6),
        ([*collective, "--collective", "all_reduce"], "--coll-opt", 3),
        (model, "--model", len(list(EXAMPLES.glob("models/*")))),
        ([*model, "--model", "llama3-8b"], "--cluster", len(list(EXAMPLES.glob("clusters/*")))),
        (["spot", "--duration", "1h"], "--model", 7),
        (["spot", "--model", "BERT", "--steps", "10", "--deadline", "9h"], "--strategy", 5),
        ([*model, "--model", "llama3-8b"], "--framework", len(list(EXAMPLES.glob("frameworks/*")))),
    ]:
        choices = candidates(command[0], option, "")
        assert len(choices) == count, option
        for choice in choices:
            run("orrery", *command, option, choice)


def test_bash_completes_commands_options_and_choices():
    def complete(*words):
        script = """source <(orrery completion bash); COMP_WORDS=(orrery "$@"); COMP_CWORD=$#
                    _orrery orrery "${!#}"; echo "${COMPREPLY[@]}" """
        return run("bash", "-c", script, "bash", *words).split()

    assert complete("cal") == ["calibrate", "calibration"]
    assert complete("--data-dir", "jobs", "gnn", "im") == ["import"]
    assert complete("simulate", "--phys") == ["--phys-topo"]
    assert complete("simulate", "--backend", "") == ["analytical", "flow", "packet"]
    assert complete("simulate", "--backend", "=", "f") == ["flow"]
    assert complete("simulate", "--workload", "") == []  # bash then offers files.
    assert not Path("private").exists(), "completion started a server"
    assert "bash, zsh and fish" in run("orrery", "completion", "csh", status=2)
