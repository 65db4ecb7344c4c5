"""The manual says what the product does."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from server.cli.main import app
from tests.support.sidecar import fairweir
from tests.support.tools import require

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_commands_work(serve, monkeypatch):
    """They run as written, but on free ports. `make test` is what is running now."""
    monkeypatch.chdir(ROOT)
    server, printed = None, ""
    for line in re.findall(r"^\$ (.*)", PAGES[0].read_text(), re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        if program == "make":
            recipe = subprocess.check_output(
                ["make", "--dry-run", "--no-print-directory", *arguments], text=True
            )
            program, *arguments = shlex.split(recipe.splitlines()[-1])
        if program == "grpcurl":
            arguments = [each.replace("127.0.0.1:50051", server.address) for each in arguments]
            printed += subprocess.check_output([require(program), *arguments], text=True)
        elif arguments[0] == "serve":
            server = serve(*arguments[1 : arguments.index("--http-listen")])
            monkeypatch.setenv("FAIRWEIR_SERVER", server.address)
        elif program != ".venv/bin/pytest":
            assert program == ".venv/bin/fairweir"
            result = fairweir(*arguments)
            assert result.returncode == 0, result.stderr
            printed += result.stdout
    for expected in (
        "vision: 12 admitted",
        "evict vision-12 for speech",
        '"fits": true',
        "borrows 2",
        "vision/train",
        "ok: 4 groups",
        "elastic",
    ):
        assert expected in printed


@pytest.mark.parametrize("page", ["README.md", "docs/quota-group.md"])
def test_the_first_manifest_is_valid(page):
    manifest = re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[0]
    parent = (ROOT / "examples/quotas.yaml").read_text().split("---")[0]
    assert fairweir("lint", "--strict", "-", input=f"{parent}---\n{manifest}").stdout == "ok: 2 groups\n"


def test_the_librarys_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)
    assert subprocess.run([sys.executable, "-c", example], cwd=ROOT, check=False).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_each_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    commands = typer.main.get_command(app).commands.values()
    flags = [
        option.opts for command in commands for option in command.params if option.opts[0].startswith("-")
    ]
    assert [names for names in flags if not any(re.search(rf"{name}\b", manual) for name in names)] == []


def as_read(text: str) -> str:
    """Without the targets of its links."""
    return re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", text)


def test_the_readme_lists_each_page():
    listed = re.findall(r"\]\(([^)#]+)\)", PAGES[0].read_text().partition("\n## Manual\n")[2])
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} - set(listed) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_page_starts_with_an_example(page):
    """That is a block of code, or a table after the few sentences that set up a worked case."""
    before = re.split(r"^ *(?:```|\|)", as_read(page.read_text()), maxsplit=1, flags=re.MULTILINE)[0]
    assert len(before.split()) <= 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_table_cell_is_a_paragraph(page):
    rows = re.findall(r"^ *\|.*", as_read(page.read_text()), re.MULTILINE)
    assert [cell for row in rows for cell in re.split(r"(?<!\\)\|", row) if len(cell.strip()) > 200] == []
