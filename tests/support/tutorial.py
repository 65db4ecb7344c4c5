"""Types the steps of docs/tutorial.md into a shell, and compares what they print with the page.

deploy/test/checks.sh runs this module too, on a node that has no virtual environment, so it imports only the standard
library. The environment must give IMAGE and TAG, as the part of the page before the first step would.
"""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
_NODE_ON_PAGE = "kind-control-plane"
_END = "-- the shell has finished --"
_MOST_SECONDS = 600


def steps() -> list[tuple[str, str]]:
    """Each block of commands from the first numbered heading on, with the output that the page shows after it."""
    _, _, text = (ROOT / "docs/tutorial.md").read_text().partition("\n## 1. ")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    languages, contents = zip(*blocks, strict=True)
    assert languages == ("sh", "text") * (len(blocks) // 2), "each block of commands needs its output"
    return list(zip(contents[::2], contents[1::2], strict=True))


def is_as_shown(printed: str, shown: str) -> bool:
    """Word for word, but for ages and the random ends of pods' names. `[...]` on the page stands for any text."""

    def steady(text):
        text = re.sub(r" deleted from \w+ namespace", " deleted", text)  # Later versions of kubectl say so.
        text = re.sub(r"\b(train|transcribe)-\w{5}\b", r"\1-POD", text)
        return " ".join(re.sub(r"  (\d+[ms])+$", " AGE", text, flags=re.MULTILINE).split())

    return bool(re.fullmatch(".*".join(map(re.escape, steady(shown).split("[...]"))), steady(printed)))


def follow(env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = ["timeout", str(_MOST_SECONDS), "bash"]
    with subprocess.Popen(command, cwd=ROOT, env=env, text=True, **pipes) as shell:

        def type_in(commands):
            print(f"{{ {commands}\n}} </dev/null; echo {_END}", file=shell.stdin, flush=True)
            lines = []
            while (line := shell.stdout.readline()) and _END not in line:
                lines.append(line)
            return "".join(lines)

        for commands, shown in steps():
            printed = type_in(commands)
            print(commands, printed, sep="", flush=True)
            node = type_in('echo "${NODE#node/}"').strip()
            expected = shown.replace(_NODE_ON_PAGE, node)
            assert is_as_shown(printed, expected), f"{commands}\nprinted:\n{printed}\nand not:\n{expected}"


if __name__ == "__main__":
    follow()
