"""Reading what the chart renders, and asking the API server what its policies allow."""

import typer

from server.cli.main import app
from tests.support.admin import RefusedError

SERVE = typer.main.get_command(app).commands["serve"]
ENFORCE = {"fairweir.io/enforce": "true"}


def rights(rules):
    return {
        (group, resource, verb)
        for rule in rules
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def parsed(release) -> dict:
    """The sidecar's flags, as `fairweir serve` reads them."""
    command, *flags = release.container("fairweir")["args"]
    return SERVE.make_context(command, [flag.replace("$(POD_IP)", "fd00::1") for flag in flags]).params


def refusal(call, *arguments) -> str:
    try:
        call(*arguments, dryRun="All")
    except RefusedError as error:
        return error.message.partition("denied request: ")[2] or error.message
    return ""
