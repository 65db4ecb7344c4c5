"""Finds the programs that tests run, and installs the missing ones from conda-forge."""

import fcntl
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

HOME = Path.home() / ".cache" / "fairweir"
PACKAGES = {
    "etcd": "etcd=3.4.16",
    "kube-apiserver": "kubernetes-server=1.34.3",
    "kube-controller-manager": "kubernetes-server=1.34.3",
    "kube-scheduler": "kubernetes-server=1.34.3",
    "kubectl": "kubernetes-client=1.34.3",
    "helm": "kubernetes-helm=4.2.0",
    "grpcurl": "grpcurl=1.9.3",
}
ELSEWHERE = {"promtool": "it comes with Prometheus, such as Debian's package `prometheus`"}
"""conda-forge's build of Prometheus leaves it out."""


@cache
def require(program: str) -> str:
    """The program's path. If it cannot be had the test is skipped, or fails where `CI` is set."""
    if found := shutil.which(program):
        return found
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "install.lock").open("w") as lock:
        # Also held while looking, so that a half-installed program is never found.
        fcntl.flock(lock, fcntl.LOCK_EX)
        problem = None if _installed(program) else ELSEWHERE.get(program) or _install(PACKAGES[program])
        if found := _installed(program):
            return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"{program} is not on PATH or in {HOME}, and {problem or 'its package lacks it'}")


def _installed(program):
    return shutil.which(program, path=os.pathsep.join(map(str, sorted(HOME.glob("tools*/bin")))))


@cache
def _install(package):
    """Each package gets a new prefix, so that no running program's files change. Returns what went wrong."""
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        return f"there is no micromamba to install conda-forge's {package} with"
    prefix = HOME / f"tools-{package.replace('=', '-')}"
    command = [micromamba, "create", "--yes", "--quiet", "--prefix", prefix, "-c", "conda-forge", package]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        return f"micromamba could not install {package}: {done.stderr.strip()[-500:]}"
    return None
