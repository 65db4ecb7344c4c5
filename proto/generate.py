"""Write the Python stubs for the API, or with --check make sure that the committed ones match it."""

import re
import sys
import sysconfig
import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTO = Path(__file__).resolve().parent
TARGET = PROTO.parent / "server/rpc/generated"
PACKAGE = "server.rpc.generated"
VERSION_GUARDS = re.compile(
    r"^from google.protobuf import runtime_version .*?\n"
    r"|^_runtime_version.ValidateProtobufRuntimeVersion\(.*?^\)\n"
    r"|^import warnings\n"
    r"|^GRPC_GENERATED_VERSION = .*?^    \)\n\n",
    re.MULTILINE | re.DOTALL,
)
"""They refuse any protobuf or grpcio that is older than the generator, though the stubs use nothing that new.

The floors in pyproject.toml take their place, and `make floors` runs the stubs on those.
"""


def generate() -> dict[str, str]:
    plugins = Path(sysconfig.get_path("scripts"))
    with tempfile.TemporaryDirectory() as out:
        arguments = [
            "protoc",
            f"-I{PROTO}",
            f"-I{files('grpc_tools') / '_proto'}",
            f"--plugin=protoc-gen-mypy={plugins / 'protoc-gen-mypy'}",
            f"--plugin=protoc-gen-mypy_grpc={plugins / 'protoc-gen-mypy_grpc'}",
            f"--python_out={out}",
            f"--grpc_python_out={out}",
            f"--mypy_out=quiet:{out}",
            f"--mypy_grpc_out=quiet:{out}",
            *map(str, sorted(PROTO.rglob("*.proto"))),
        ]
        if protoc.main(arguments):
            sys.exit("protoc failed")
        stubs = {path.name: path.read_text() for path in Path(out).rglob("*.py*")}
    with_services = {name.partition(".")[0] for name, text in stubs.items() if "Servicer_to_server" in text}
    return {"__init__.py": '"""Made from proto/ by `make proto`. Do not edit."""\n'} | {
        name: VERSION_GUARDS.sub("", text).replace("from fairweir.v1 import", f"from {PACKAGE} import")
        for name, text in stubs.items()
        if "_grpc" not in name or name.partition(".")[0] in with_services
    }


def main() -> None:
    wanted = generate()
    present = {path.name: path.read_text() for path in TARGET.glob("*.py*")}
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if "--check" in sys.argv[1:]:
        sys.exit(f"out of date, run `make proto`: {', '.join(stale)}" if stale else 0)
    for name in stale:
        if name in wanted:
            (TARGET / name).write_text(wanted[name])
        else:
            (TARGET / name).unlink()


if __name__ == "__main__":
    main()
