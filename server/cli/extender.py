"""`fairweir extender`."""

from pathlib import Path
from typing import Annotated

from server.app.address import Address
from server.app.extender import serving_extender
from server.app.process import TaskDiedError, run_until_stopped
from server.app.sockets import ListenError
from server.cli import flags, security
from server.cli.outcome import CommandError
from server.service.logs import configure_logging

_DEFAULT_LISTEN = Address("127.0.0.1", 8888)


def extender(
    server: Annotated[
        Address, flags.address_flag("--server", "The gRPC address of `fairweir serve`.")
    ] = flags.DEFAULT_ADDRESS,
    listen: Annotated[
        Address, flags.address_flag("--listen", "Serve kube-scheduler's extender calls here.")
    ] = _DEFAULT_LISTEN,
    tls_dir: security.ListenerTlsDir = None,
    server_tls_dir: Annotated[
        Path | None,
        flags.flag(
            "--server-tls-dir", "A folder like that of --tls-dir, for the calls to --server.", metavar="DIR"
        ),
    ] = None,
    insecure: security.Insecure = False,
    gang_kinds: flags.GangKinds = None,
    shadow: flags.Shadow = False,
    log_level: flags.LogLevel = flags.Level.INFO,
) -> None:
    """Run the scheduler extender as a process of its own, which passes each call on to `fairweir serve`.

    To have both in one process, use `fairweir serve --extender-listen`.
    """

    kinds = flags.parse_gang_kinds(gang_kinds)
    tls = security.protect({"--listen": listen}, tls_dir, insecure)
    server_tls = security.protect({"--server": server}, server_tls_dir, insecure, "--server-tls-dir")
    configure_logging(log_level)
    try:
        run_until_stopped(serving_extender(server, listen, shadow, tls, server_tls, kinds))
    except (ListenError, TaskDiedError) as error:
        raise CommandError(str(error)) from None
