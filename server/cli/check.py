"""`fairweir check`."""

from __future__ import annotations

import json
from typing import Any

import msgspec
import typer

from quota.objects import ObjectError
from quota.objects.kinds import find_kind
from quota.objects.pod import Container, ResourceRequirements
from quota.objects.pod_sets.table import workload_kind
from quota.resourcequota.dryrun.manifest import read_manifest
from quota.resourcequota.dryrun.plan import validate
from quota.resourcequota.dryrun.templates import pod_templates
from server.cli import flags
from server.cli.check_report import is_stopped, report
from server.cli.connection import TIMEOUT, Context, Kubeconfig, Server, TlsDir, connect
from server.cli.outcome import REFUSED, UNCHECKED, CommandError
from server.cli.output import print_json
from server.cli.terminal import console
from server.files.documents import Document
from server.files.errors import InputError
from server.files.manifests import read_manifests
from server.files.spelling import field_problem
from server.rpc.generated.resource_quota_pb2 import CheckObjectsRequest, Withheld
from server.rpc.generated.resource_quota_pb2_grpc import ResourceQuotaServiceStub
from server.rpc.plain_data import as_data


def check(
    invocation: typer.Context,
    files: flags.Files = None,
    namespace: flags.Namespace = "",
    server: Server = None,
    tls_dir: TlsDir = None,
    kubeconfig: Kubeconfig = None,
    context: Context = "",
    output: flags.Output = flags.Format.TABLE,
) -> None:
    """Say whether the objects in some manifests would be accepted, and how many of their pods would start now.

    It applies nothing. It exits with 0 for yes, 1 for no, and 3 if something could not be checked.
    """

    if not files:
        raise CommandError("give the manifests to check: -f FILE")
    with connect(invocation, server, tls_dir, kubeconfig, context, falls_back=False) as (channel, current):
        namespace = namespace or current or "default"
        documents = read_manifests(files, namespace)
        if not documents:
            raise InputError(f"{', '.join(files)}: no objects")
        texts, withheld = zip(*(as_sent(each, namespace) for each in documents), strict=True)
        request = CheckObjectsRequest(objects_json=texts, withheld=withheld)
        response = ResourceQuotaServiceStub(channel).CheckObjects(request, timeout=TIMEOUT)
    if not all(each.change for each in response.objects):
        raise CommandError("the server is older than this command, and would not check updates: upgrade it")
    if output is flags.Format.JSON:
        print_json(as_data(response))
    else:
        console().print(report(response))
    if not response.ok:
        raise typer.Exit(REFUSED if any(map(is_stopped, response.objects)) else UNCHECKED)


def as_sent(document: Document, namespace: str) -> tuple[str, Withheld]:
    """Only what quota reads: a Secret's data and a container's environment never leave this machine."""

    try:
        manifest = read_manifest(written := document.body)
        validate(item := manifest.item)
        if workload_kind(item):
            _check_spelling(written)
    except ObjectError as error:
        raise InputError(f"{document.where}: {error}") from None
    kind = find_kind(item.api_version, item.kind)
    body = msgspec.to_builtins(item, enc_hook=lambda value: {key: str(each) for key, each in value.items()})
    if kind is None and not item.metadata.namespace:
        body.setdefault("metadata", {})["namespace"] = namespace
    withheld = Withheld(template_digest=manifest.template_digest, describes_pods=manifest.describes_pods)
    return json.dumps(body), withheld


def _check_spelling(body: dict[str, Any]) -> None:
    """The readers of files do not look into an operator's pod templates, where `limit:` would go unnoticed."""

    for template in pod_templates(body.get("spec")):
        for container in template["spec"]["containers"]:
            resources = container.get("resources") if isinstance(container, dict) else None
            for record, part in ((Container, container), (ResourceRequirements, resources)):
                for key in part if isinstance(part, dict) else ():
                    if problem := field_problem(record, key, False):
                        raise ObjectError(f"a container's {key}: {problem}")
