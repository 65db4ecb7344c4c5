"""`lint` against the verdicts of a real kubectl and API server, in both directions."""

import json
import os

import pytest
import typer
from typer.testing import CliRunner

from server.cli import lint as command
from tests.support import written_quotas

MIXTURES = int(os.environ.get("FAIRWEIR_TEST_MANIFESTS", "40"))
APP = typer.Typer()
APP.command()(command.lint)
FILES = {
    "one slip each": lambda: [(text, "utf-8", 1) for text in written_quotas.objects()],
    "quota groups": lambda: [(text, "utf-8", 1) for text in written_quotas.groups()],
    "flavors": lambda: [(text, "utf-8", 1) for text in written_quotas.flavors()],
    "mixtures": lambda: [(text, "utf-8", 1) for text in written_quotas.mixtures(MIXTURES)],
    "dialects": lambda: [(text, encoding, 2) for text, encoding in written_quotas.dialects()],
}


def lint(file):
    """Whether it is refused, and the warnings that say that it would not be applied."""
    result = CliRunner().invoke(APP, ["--strict", "-o", "json", str(file)], catch_exceptions=False)
    found = json.loads(result.stdout)
    assert result.exit_code == (1 if found["errors"] or found["warnings"] else 0)
    marks = ("the API server would reject", "kubectl does not read")
    return bool(found["errors"]), [each for each in found["warnings"] if any(m in each for m in marks)]


@pytest.mark.parametrize("family", FILES)
def test_lint_warns_of_just_what_kubectl_apply_rejects(control_plane, tmp_path, family):
    files = {f"q{number:04}q": file for number, file in enumerate(FILES[family]())}
    for name, (text, encoding, _) in files.items():
        (tmp_path / f"{name}.yaml").write_bytes(text.replace("ID", name).encode(encoding))
    said = control_plane.admin.kubectl("apply", "--dry-run=server", "-f", tmp_path, check=False)
    created = "\n".join(line for line in said.splitlines() if line.endswith(" created (server dry run)"))
    wrong, passed, warned = [], 0, 0
    for name, (text, encoding, count) in files.items():
        applied = created.count(name) == count and f"{name}.yaml" not in said
        refused, warnings = lint(tmp_path / f"{name}.yaml")
        if bool(warnings) if applied else not (refused or warnings):
            wrong.append((name, "applied" if applied else "rejected", encoding, text[:400], warnings))
        passed += applied and not refused
        warned += bool(warnings) and not refused
    assert not wrong, "\n".join(map(str, wrong))
    assert min(passed, warned) > len(files) / 20, "both verdicts must be common, or the test shows little"
