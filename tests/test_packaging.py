"""fairweir works once it is installed, away from its checkout."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's sources, committed to a repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("quota", "server", "examples"):
        shutil.copytree(
            ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]):
        run(*git, *step)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A new virtual environment, so that a dependency that is not declared is missed."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin"


def dependencies_of(package):
    """By name, with their own, as they are installed here."""
    found = {}
    for each in map(Requirement, package.requires or ()):
        if each.marker is None or each.marker.evaluate({"extra": ""}):
            installed = distribution(each.name)
            found |= {installed.name: installed, **dependencies_of(installed)}
    return found


def link_dependencies(wheel, environment):
    """Just those that the wheel declares. To fetch them again, pip would spend most of this test reading the index."""
    (package,), (site,) = distributions(path=[str(wheel)]), environment.parent.glob("lib/*/site-packages")
    for each in dependencies_of(package).values():
        for file in (file for file in each.files if ".." not in file.parts):
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).symlink_to(file.locate())


def test_a_wheel_and_a_git_url_each_install_and_run_the_demo(repository, environment, tmp_path):
    pip = [sys.executable, "-m", "pip", "--python", environment / "python"]
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    link_dependencies(wheel, environment)
    outside = {
        "cwd": tmp_path,
        "env": {key: value for key, value in os.environ.items() if key != "PYTHONPATH"},
    }
    for source in (["--no-index", wheel], [f"git+{repository.as_uri()}"]):
        run(*pip, "install", "--no-compile", *source)
        output = run(environment / "fairweir", "demo", **outside)
        assert "vision: 12 admitted" in output
        assert "borrows 6" in output
        assert "refused: quota group vision would exceed its max" in output
        run(*pip, "uninstall", "-y", "fairweir")


def test_every_module_loads_and_the_demo_runs_without_uvloop():
    code = """
import importlib, pkgutil, sys
sys.modules["uvloop"] = None
for module in pkgutil.walk_packages(["server"], "server."):
    if module.name != "server.__main__":
        importlib.import_module(module.name)
from server.cli.main import main
main()
"""
    assert "vision: 12 admitted" in run(sys.executable, "-c", code, "demo", cwd=ROOT)
