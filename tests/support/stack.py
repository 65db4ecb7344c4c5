"""A sidecar and a real kube-scheduler, in one test's sandbox, as the chart would run them.

Where the sandbox's `gates` is set, that is in gate mode, and the scheduler consults nobody.
"""

from contextlib import ExitStack

from tests.support.chart import render
from tests.support.sidecar import Sidecar


class Stack(ExitStack):
    """Whatever it starts ends with the test, before the sandbox is cleared."""

    def __init__(self, cluster, directory):
        super().__init__()
        self._cluster, self._directory = cluster, directory
        self._accounts = 0
        self._shadow_urls = set()

    def sidecar(self, *flags, bind=False, counted=()) -> Sidecar:
        """A ready sidecar that follows the sandbox's nodes and scheduler.

        It has only the rights that the chart gives for its flags, unless they name a `--kubeconfig`.
        `bind` and `counted` are the chart's `bind` and `countedResources`.
        """
        cluster = self._cluster
        mode = "--gates" if cluster.gates else f"--scheduler-name={cluster.scheduler_name}"
        given = _by_name([mode, *flags])
        self._accounts += 1
        kubeconfig = cluster.add_account(f"stack-{self._accounts}", _rules(given, bind, counted))
        scope = [mode, f"--node-selector={cluster.node_selector}"]
        sidecar = Sidecar(self._directory, f"--kubeconfig={kubeconfig}", *scope, *flags)
        self.callback(sidecar.close)
        if "--shadow" in given:
            self._shadow_urls.add(sidecar.extender_url)
        return sidecar.wait_ready()

    @property
    def preempting(self) -> list[str]:
        """The flags with which a pod displaces lower priorities. In gate mode that falls to reclaim."""
        return ["--reclaim=on", "--reclaim-after=0s"] * self._cluster.gates

    def scheduler(self, extender_url, *, bind=False, ignorable=False):
        shadow = extender_url in self._shadow_urls
        return self._cluster.start_scheduler(extender_url, bind=bind, ignorable=ignorable, shadow=shadow)

    def start(self, *flags, bind=False, ignorable=False, counted=()) -> Sidecar:
        """Both."""
        sidecar = self.sidecar(*flags, bind=bind, counted=counted)
        self.scheduler(sidecar.extender_url, bind=bind, ignorable=ignorable)
        return sidecar


def _by_name(flags) -> dict[str, str]:
    """Each flag's last value, whether it follows `=` or is the next word."""
    words = [part for flag in flags for part in str(flag).split("=", 1)]
    return dict(zip(words, [*words[1:], ""], strict=False))


def _rules(flags, bind, counted) -> list[dict]:
    serve = {
        "reclaim": flags.get("--reclaim", "off"),
        "writeStatus": "--no-write-status" not in flags,
        "resourceQuotas": "--no-resource-quotas" not in flags,
        "countSecrets": "--count-secrets" in flags,
    }
    mode = {"mode": "gates"} if "--gates" in flags else {}
    release = render(
        **mode, shadow="--shadow" in flags, bind=bind, countedResources=list(counted), serve=serve
    )
    rules = release.sidecar_rules()
    if lease := flags.get("--lease"):
        name = lease.partition("/")[2]
        rules += [{**rule, "resourceNames": [name]} for rule in release.sidecar_rules("Role")]
    if "--elect" in flags:
        own = [rule for rule in release.sidecar_rules("Role") if rule["resources"] == ["leases"]]
        name = flags["--elect"].partition("/")[2]
        rules += [rule | {"resourceNames": [name]} if "resourceNames" in rule else rule for rule in own]
    if store := flags.get("--usage-store"):
        (role,) = (each for each in release.all("Role") if each["metadata"]["name"].endswith(".usage"))
        for rule in role["rules"]:
            names = [
                name.replace("fairweir-usage", store.partition("/")[2]) for name in rule["resourceNames"]
            ]
            rules.append(rule | {"resourceNames": names})
    return rules
