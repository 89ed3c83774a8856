"""The manual: its generated pages are current, its links and commands exist, and its notebooks run."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from helpers import CASES, ROOT
from zoo_core.cli import main

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]


def test_the_generated_pages_are_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "manual")
    monkeypatch.setattr(sys, "argv", ["generate.py", "--check"])
    __import__("generate").main()


def test_the_site_builds_with_no_broken_link():
    command = [
        sys.executable,
        "-m",
        "mkdocs",
        "build",
        "-f",
        ROOT / "mkdocs.yml",
        "-d",
        Path("site").resolve(),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Equations" in Path("site/methods/cegzsl/index.html").read_text()


@pytest.mark.parametrize("page", PAGES[:2], ids=lambda path: path.name)
def test_links_into_the_manual_lead_to_a_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        assert (ROOT / path).exists(), target
        headings = re.findall(r"(?m)^#+ (.+)", (ROOT / path).read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target


def test_every_command_in_the_manual_has_the_flags_that_it_is_given():
    for page in (each for each in PAGES if each.name != "CHANGELOG.md"):
        for line in re.findall(r"(?m)(?:^|`|^\$ )zoo ([^`#\n]+)", page.read_text().replace("\\\n", "")):
            command, words = main, line.split()
            while isinstance(command, click.Group) and words and words[0].isalpha():
                command = command.commands[words.pop(0)]
            known = {"--help", *(flag for each in command.params for flag in each.opts)}
            assert set(re.findall(r"(?<![\w-])--[a-z-]+", " ".join(words))) <= known, (page.name, line)


SHOWN = [
    pytest.param(command, output, id=command)
    for page in PAGES
    for command, output in re.findall(r"```console\n\$ zoo (.+)\n([^$]*?)```\n", page.read_text())
]


@pytest.mark.parametrize(("command", "output"), SHOWN)
def test_a_shown_output_is_what_the_command_prints(command, output, monkeypatch):
    """The files that a command names are those of one of the test cases."""
    monkeypatch.setenv("COLUMNS", "100")
    shutil.copytree(CASES / "split-by-file-name", ".", dirs_exist_ok=True)
    outcome = CliRunner().invoke(main, shlex.split(command))
    assert outcome.output.strip() == output.strip()


@pytest.mark.parametrize(
    ("name", "words"), [("own-photos", "['green circle', 'blue square']"), ("new-loss", "95% interval")]
)
def test_the_notebooks_run(name, words):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "docs" / "notebooks" / f"{name}.ipynb", 4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": "."}}).execute()
    shown = [each.get("data", {}) for cell in notebook.cells for each in cell.get("outputs", ())]
    assert any(words in each.get("text/plain", "") for each in shown)
    assert any("<table>" in each.get("text/html", "") for each in shown)
