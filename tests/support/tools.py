"""Finds the programs that tests run, and installs the missing ones from conda-forge."""

import fcntl
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

HOME = Path.home() / ".cache" / "fairweir"
CHOSEN = os.environ.get("FAIRWEIR_TEST_KUBERNETES")
"""A version of the control plane, such as 1.31.4, to use whatever is on PATH."""
SERVER = f"kubernetes-server={CHOSEN or '1.34.3'}"
PACKAGES = {
    "etcd": "etcd=3.4.16",
    "kube-apiserver": SERVER,
    "kube-controller-manager": SERVER,
    "kube-scheduler": SERVER,
    "kubelet": SERVER,
    "kubectl": "kubernetes-client=1.34.3",
    "helm": "kubernetes-helm=4.2.0",
    "grpcurl": "grpcurl=1.9.3",
}
ELSEWHERE = {"promtool": "it comes with Prometheus, such as Debian's package `prometheus`"}
"""conda-forge's build of Prometheus leaves it out."""


@cache
def require(program: str) -> str:
    """The program's path. If it cannot be had the test is skipped, or fails where `CI` or a version is set."""
    if not _is_chosen(PACKAGES.get(program)) and (found := shutil.which(program)):
        return found
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "install.lock").open("w") as lock:
        # Also held while looking, so that a half-installed program is never found.
        fcntl.flock(lock, fcntl.LOCK_EX)
        problem = None if _installed(program) else ELSEWHERE.get(program) or _install(PACKAGES[program])
        if found := _installed(program):
            return found
    give_up = pytest.fail if os.environ.get("CI") or CHOSEN else pytest.skip
    return give_up(f"{program} is not on PATH or in {HOME}, and {problem or 'its package lacks it'}")


def _is_chosen(package):
    return CHOSEN and package == SERVER


def _prefix(package):
    """A chosen version stays out of `tools*`, where a run that chose none would find it."""
    return HOME / f"{'chosen' if _is_chosen(package) else 'tools'}-{package.replace('=', '-')}"


def _installed(program):
    package = PACKAGES.get(program)
    prefixes = [_prefix(package)] if _is_chosen(package) else sorted(HOME.glob("tools*"))
    return shutil.which(program, path=os.pathsep.join(str(prefix / "bin") for prefix in prefixes))


@cache
def _install(package):
    """Each package gets a new prefix, so that no running program's files change. Returns what went wrong."""
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        return f"there is no micromamba to install conda-forge's {package} with"
    prefix = _prefix(package)
    command = [micromamba, "create", "--yes", "--quiet", "--prefix", prefix, "-c", "conda-forge", package]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        return f"micromamba could not install {package}: {done.stderr.strip()[-500:]}"
    return None
