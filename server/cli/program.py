"""The name under which this program was started."""

import sys
from pathlib import Path


def is_kubectl_plugin() -> bool:
    return Path(sys.argv[0]).name.startswith("kubectl-")
