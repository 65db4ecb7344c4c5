"""What counts where a kubeconfig's fields contradict each other, or are loosely written.

The order is that of Kubernetes' Python client. kubectl refuses most of these files, so each case is a warning.
Each function changes the entry that it is given, and yields what to warn of.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

_AUTHORITY = ("certificate-authority-data", "certificate-authority")
_CERTIFICATE = ("client-certificate-data", "client-certificate")
_KEY = ("client-key-data", "client-key")
_BASIC = ("username", "password")
_STATIC = ("token", "tokenFile", *_BASIC)
_OVERRIDES = {
    "insecure-skip-tls-verify": _AUTHORITY,
    "certificate-authority-data": ("certificate-authority",),
    "idp-certificate-authority-data": ("idp-certificate-authority",),
    "client-certificate-data": ("client-certificate",),
    "client-key-data": ("client-key",),
    "auth-provider": ("exec", *_STATIC),
    "token": ("tokenFile", *_BASIC),
    "tokenFile": _BASIC,
}
"""By field: those that are ignored beside it."""


def settle_cluster(cluster: dict[str, Any]) -> Iterator[str]:
    yield from _booleans(cluster, "insecure-skip-tls-verify", "disable-compression")
    yield from _overrides(cluster, "cluster")


def settle_user(user: dict[str, Any]) -> Iterator[str]:
    if "auth-provider" in user:
        yield from _provider(user)
    yield from _overrides(user, "user")
    if not user.get("as"):
        yield from _ignore(user, ("as-uid", "as-groups", "as-user-extra"), "its user has no `as`")
    if not any(map(user.get, _CERTIFICATE)):
        yield from _ignore(user, _KEY, "its user has no client-certificate")
    if isinstance(user.get("token"), int | float):
        user["token"] = str(user["token"])
        yield "its user's token is not in quotes, and was read as a number"
    if plugin := user.get("exec"):
        yield from _booleans(plugin, "provideClusterInfo")
        for field in filter(user.get, _STATIC):
            yield f"its user has exec, so {field} is used only if the plugin fails"
        if plugin.get("interactiveMode") == "Always":
            yield "its exec plugin has interactiveMode: Always, and is run even if there is no terminal"


def _provider(user: dict[str, Any]) -> Iterator[str]:
    provider = user["auth-provider"]
    if (name := provider.get("name", "")) not in ("gcp", "oidc"):
        del user["auth-provider"]
        yield f"its auth-provider {name!r} is ignored: use an exec plugin"
        return
    # YAML makes a time of an expiry that is not in quotes.
    provider["config"] = {key: str(each) for key, each in provider.get("config", {}).items()}
    yield from _overrides(provider["config"], "auth-provider")
    if name == "gcp":
        yield "kubectl no longer has auth-provider gcp: use the exec plugin gke-gcloud-auth-plugin"


def _booleans(entry: dict[str, Any], *fields: str) -> Iterator[str]:
    """Only a plain yes is true, so that no slip turns off the check of the server's certificate."""
    for field in fields:
        if not isinstance(given := entry.get(field, False), bool):
            entry[field] = str(given).lower() in ("true", "yes", "on", "1")
            yield f"its {field} is {given!r}, which is taken as {str(entry[field]).lower()}"


def _overrides(entry: dict[str, Any], kind: str) -> Iterator[str]:
    for field, others in _OVERRIDES.items():
        if entry.get(field):
            yield from _ignore(entry, others, f"its {kind} has {field}")


def _ignore(entry: dict[str, Any], fields: tuple[str, ...], cause: str) -> Iterator[str]:
    for field in fields:
        if entry.pop(field, None):
            yield f"{cause}, so {field} is ignored"
