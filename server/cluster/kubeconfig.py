"""Reads a kubeconfig's cluster and user.

The Python client's own loader is not used. It drops impersonation, and goes on anonymously if a plugin fails.
"""

from __future__ import annotations

import base64
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml

from server.cluster.precedence import settle_cluster, settle_user


class ConfigError(Exception):
    """The kubeconfig, or the pod's service account, is missing or unusable."""


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    """It is always off here."""
    extensions: tuple[Extension, ...] = ()


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(msgspec.Struct):
    name: str = ""
    config: dict[str, str] = {}


class User(msgspec.Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    extensions: tuple[Extension, ...] = ()


class Context(NamedTuple):
    """Every path in it is absolute."""

    name: str
    cluster: Cluster
    user: User
    doubts: tuple[str, ...] = ()
    """What does not keep it from being used, though it may be a mistake."""
    namespace: str = ""


T = TypeVar("T", Cluster, User)
_Files = dict[Path, dict[str, Any]]
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


def read_context(path: Path, name: str = "") -> Context:
    """The context of this name, or else the current one. `path` may be a list, as in `KUBECONFIG=a:b`."""
    listed = [Path(each).expanduser() for each in str(path).split(os.pathsep) if each]
    paths = [path] if path.exists() else [each for each in listed if each.exists()]
    files = {each.absolute(): _parse(each) for each in paths or [path]}
    if not any(files.values()):
        raise ConfigError("it is empty")
    name = name or next(filter(None, (file.get("current-context") for file in files.values())), "")
    if not name:
        raise ConfigError("it has no current-context")
    doubts: list[str] = []
    context = _entry(files, "context", name, doubts)
    if context is None:
        raise ConfigError(f"it has no context {name!r}")
    cluster = _entry(files, "cluster", context.get("cluster", ""), doubts)
    if cluster is None:
        raise ConfigError(f"it has no cluster {context.get('cluster', '')!r}")
    user = _entry(files, "user", context.get("user", ""), doubts)
    if user is None and context.get("user"):
        doubts.append(f"it has no user {context['user']!r}, so calls are anonymous")
    user = user or {}
    doubts += [
        *_unknown(cluster, Cluster),
        *_unknown(user, User),
        *settle_cluster(cluster),
        *settle_user(user),
    ]
    return Context(
        name,
        _convert(cluster, Cluster),
        _convert(user, User),
        tuple(doubts),
        str(context.get("namespace", "")),
    )


def read_pem(field: str, path: str, data: str) -> bytes:
    """A certificate or key, which may be given as the file `field` or inline as `field-data`."""
    try:
        pem = Path(path).read_bytes() if path else base64.b64decode(data)
    except OSError as error:
        raise ConfigError(f"{field} {path}: {error.strerror}") from None
    except ValueError:
        pem = b""
    if not pem and (path or data):
        raise ConfigError(f"{field} {path} is empty" if path else f"its {field}-data is not base64")
    return pem


def _parse(path: Path) -> Any:
    return _without_nulls(yaml.safe_load(path.read_bytes())) or {}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _entry(files: _Files, kind: str, name: str, doubts: list[str]) -> dict[str, Any] | None:
    """The first of this name. Its paths are relative to the file that holds it."""
    for path, file in files.items():
        found = [each.get(kind, {}) for each in file.get(f"{kind}s", ()) if each.get("name", "") == name]
        if not found:
            continue
        if len(found) > 1:
            doubts.append(f"it has {len(found)} {kind}s named {name!r}, and the first is used")
        entry: dict[str, Any] = found[0]
        entry |= {key: str(path.parent / entry[key]) for key in _PATHS if entry.get(key)}
        if os.sep in (command := entry.get("exec", {}).get("command", "")):
            folder = path.parent
            if not (folder / command).exists() and Path(command).exists():
                folder = Path.cwd()
                doubts.append(f"its exec plugin {command} is taken from the working directory")
            entry["exec"]["command"] = str(folder / command)
        return entry
    return None


def _unknown(entry: dict[str, Any], shape: type[T]) -> list[str]:
    unknown = [key for key in entry if key not in shape.__struct_encode_fields__]
    return [f"its {shape.__name__.lower()} has the unknown field {key!r}" for key in unknown]


def _convert(entry: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(entry, shape)
    except msgspec.ValidationError as error:
        raise ConfigError(f"its {shape.__name__.lower()} is not valid: {error}") from None
