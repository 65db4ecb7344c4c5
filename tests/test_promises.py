"""What has been released stays. Add to public_names.txt; never remove from it."""

import importlib
import inspect
import tomllib
from pathlib import Path

import typer.main

from server.api.names import API_VERSION, CALLS, OFFERED_CALLS
from server.api.registration import ACTIVE
from server.api.resources import RESOURCES
from server.cli.main import app
from server.rpc.generated import quota_pb2, resource_quota_pb2

PROMISED = Path(__file__).parent / "public_names.txt"


def python_names():
    for package in ("quota", "quota.elastic", "quota.objects", "quota.resourcequota"):
        module = importlib.import_module(package)
        for name in module.__all__:
            yield f"python {package}.{name}"
            if inspect.isclass(thing := getattr(module, name)):
                own = {
                    member
                    for base in thing.__mro__
                    if base.__module__.startswith("quota")
                    for member in vars(base)
                }
                yield from (
                    f"python {package}.{name}.{member}" for member in own if not member.startswith("_")
                )


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        yield from (
            f"command {name} {flag}"
            for each in command.params
            for flag in (*each.opts, *each.secondary_opts)
            if flag[0] == "-"
        )


def proto_names():
    files = [quota_pb2.DESCRIPTOR, resource_quota_pb2.DESCRIPTOR]
    for file in files:
        files += [each for each in file.dependencies if each.package == file.package and each not in files]
        for method in (method for service in file.services_by_name.values() for method in service.methods):
            yield f"proto {method.full_name} {method.input_type.name} {method.output_type.name}"
        enums, messages = list(file.enum_types_by_name.values()), list(file.message_types_by_name.values())
        for message in messages:
            messages += [each for each in message.nested_types if not each.GetOptions().map_entry]
            enums += message.enum_types
            yield from (f"proto {field.full_name} = {field.number}" for field in message.fields)
        yield from (
            f"proto {enum.full_name}.{value.name} = {value.number}" for enum in enums for value in enum.values
        )


def api_names():
    """People's roles and scripts have these."""
    yield f"api annotation {ACTIVE}"
    for name, resource in RESOURCES.items():
        yield from (f"api {API_VERSION} {name} {resource.kind} {verb}" for verb in resource.verbs)
    yield from (f"api {API_VERSION} {CALLS}/{name} {call.verb}" for name, call in OFFERED_CALLS.items())


def scripts():
    project = tomllib.loads((PROMISED.parents[1] / "pyproject.toml").read_text())["project"]
    return (f"script {name}" for name in project["scripts"])


def test_the_public_names_are_just_those_promised():
    offered = {*python_names(), *flags(), *proto_names(), *api_names(), *scripts()}
    promised = set(PROMISED.read_text().splitlines())
    assert sorted(promised - offered) == [], "programs rely on these"
    assert sorted(offered - promised) == [], f"make these private, or promise them in {PROMISED.name}"
