"""What the chart renders agrees with the code."""

import json
import tomllib

import pytest
import yaml

from quota import ResourceList
from quota.elastic.engine import KEPT_DAYS
from quota.objects.kinds import ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS
from quota.objects.pod_groups import POD_GROUP_KINDS
from quota.objects.pod_sets.table import GANG_KINDS, GANG_OWNERS, WORKLOAD_KINDS
from server.app.watched import REQUIRED_KINDS, optional_kinds
from server.service.settings import ReclaimMode, Settings
from tests.support.chart import CHART, DEPLOY, GPU_VALUES, HelmError, helm, render
from tests.support.chart_checks import SERVE, parsed, rights
from tests.support.rbac import watch_rules

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
LEASE_DURATION = 15
WAKE = {("", "pods", "patch"), ("", "events", "create")}
STATUS = {
    (kind.group, kind.plural + part, "patch")
    for kind in (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)
    for part in ("", "/status")
} | {("fairweir.io", "quotagroups/status", "patch")}
EVICT = {("", "pods/eviction", "create"), ("", "pods/status", "patch")}
BIND = {("", "pods/binding", "create")}
REVIEW = {
    ("admissionregistration.k8s.io", f"{kind}webhookconfigurations", verb)
    for kind, verb in (("validating", "get"), ("validating", "patch"), ("mutating", "get"))
}
GATE = {("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "patch")}


def snake(name):
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name)


@pytest.mark.parametrize(
    ("values", "writes"),
    [
        ({}, WAKE | STATUS | EVICT),
        ({"serve": {"writeStatus": False, "resourceQuotas": False, "countSecrets": True}}, WAKE | EVICT),
        ({"serve": {"reclaim": "dry-run", "countSecrets": True}}, WAKE | STATUS | EVICT),
        ({"bind": True, "serve": {"reclaim": "on"}}, WAKE | STATUS | EVICT | BIND),
        ({"shadow": True, "bind": True, "serve": {"reclaim": "on"}}, set()),
        ({"shadow": True}, set()),
        ({"reviewQuotas": True}, WAKE | STATUS | EVICT | REVIEW),
        ({"mode": "gates", "bind": True}, WAKE | STATUS | EVICT | REVIEW | GATE),
        ({"mode": "gates", "shadow": True}, {("", "pods", "patch"), ("", "pods/status", "patch")} | REVIEW),
    ],
)
def test_the_sidecar_has_just_the_rights_that_its_features_use(values, writes):
    release = render(**values)
    flags = parsed(release)
    settings = Settings(
        reclaim=ReclaimMode(flags["reclaim"]),
        **{name: flags[name] for name in ("shadow", "resource_quotas", "count_secrets")},
    )
    reads = rights(
        watch_rules([*REQUIRED_KINDS, *optional_kinds(settings), *GANG_OWNERS, *POD_GROUP_KINDS])
    ) | {("", "pods", "get")}
    checked = {(each.kind.group, each.kind.plural, "list") for each in WORKLOAD_KINDS}
    assert rights(release.sidecar_rules()) == reads | checked | writes


def test_usage_is_kept_in_named_config_maps_that_shadow_mode_only_reads():
    def rules(**values):
        roles = render(**values).all("Role")
        return [rule for role in roles for rule in role["rules"] if "configmaps" in rule["resources"]]

    (rule,) = rules()
    assert parsed(render())["usage_store"] == "fairweir/fairweir-usage"
    assert rule["resourceNames"] == [f"fairweir-usage-{number:02}" for number in range(KEPT_DAYS)]
    assert rules(shadow=True) == [rule | {"verbs": ["get"]}]
    assert (rules(keepUsage=False), parsed(render(keepUsage=False))["usage_store"]) == ([], None)


def test_more_counted_kinds_add_only_the_right_to_watch_them():
    more = rights(render(countedResources=["widgets.example.com", "endpoints"]).sidecar_rules())
    kinds = [("example.com", "widgets"), ("", "endpoints")]
    assert more ^ rights(render().sidecar_rules()) == {
        (*k, verb) for k in kinds for verb in ("list", "watch")
    }


def test_the_defaults_are_those_of_the_command_line():
    ours, bare = parsed(render()), SERVE.make_context("serve", []).params
    names = [snake(name) for name in DEFAULTS["serve"] if name != "systemNamespace"]
    assert {name: ours[name] for name in names} == {name: bare[name] for name in names}


def test_every_flag_is_a_value_or_is_decided_by_the_chart():
    decided = {"in_cluster", "scheduler_name", "lease", "shadow", "queue", "usage_store"}
    decided |= {"gates", "gate_namespaces", "elect", "webhook_secret", "webhook_host", "webhook_config"}
    decided |= {"api_listen", "api_service", "api_owner"}
    listeners = {"listen", "extender_listen", "http_listen", "metrics_listen", "webhook_listen"}
    unsuited = {"files", "kubeconfig", "lease_identity", "tls_dir", "insecure"}
    assert set(parsed(render())) - decided - listeners - unsuited == set(map(snake, DEFAULTS["serve"]))


def test_values_reach_the_sidecar():
    switches = {name: not on for name, on in DEFAULTS["serve"].items() if isinstance(on, bool)}
    serve = {
        "reclaim": True,
        "holdTime": "1m30s",
        "halfLife": "7d",
        "orphanGrace": "0s",
        "evictionRate": 1_000_000,
        "defaultMax": {"cpu": 0.5, "memory": 8_000_000_000, "nvidia.com/gpu": 0, "pods": "1k"},
        "systemNamespace": ["kube-system", "monitoring"],
        "nodeSelector": "pool in (a, b)",
    }
    flags = parsed(render(serve=switches | serve, extraArgs=["--scheduler-name=other"]))
    assert {name: flags[snake(name)] for name in switches} == switches
    assert (flags["reclaim"], flags["hold_time"], flags["eviction_rate"]) == ("on", 90, 1_000_000)
    assert (flags["orphan_grace"], flags["half_life"]) == (0, 7 * 86400)
    assert flags["default_max"] == ResourceList(
        {"cpu": "500m", "memory": "8G", "nvidia.com/gpu": "0", "pods": "1k"}
    )
    assert list(flags["system_namespace"]) == ["kube-system,monitoring"]
    assert list(flags["scheduler_name"]) == ["fairweir", "other"]
    assert flags["node_selector"].matches({"pool": "b"})


def test_only_probes_and_metrics_can_be_reached_from_outside_the_pod():
    flags = parsed(render())
    assert all(flags[name].is_local for name in ("listen", "extender_listen", "http_listen"))
    assert str(flags["metrics_listen"]) == "[fd00::1]:9090"


@pytest.mark.parametrize(
    ("values", "ignorable", "bind_verb", "lives_by"),
    [
        ({}, False, None, 9090),
        ({"replicas": 1}, False, None, "scheduler"),
        ({"failOpen": True}, True, None, "scheduler"),
        ({"bind": True, "serve": {"reclaim": "on"}}, False, "bind", 9090),
        ({"shadow": True, "bind": True, "serve": {"reclaim": "on"}}, True, None, "scheduler"),
    ],
)
def test_the_scheduler_depends_on_its_sidecar_only_when_failing_closed(
    values, ignorable, bind_verb, lives_by
):
    release = render(**values)
    extenders = release.scheduler_config["extenders"]
    assert {each["ignorable"] for each in extenders} == {ignorable}
    assert extenders[-1].get("bindVerb") == bind_verb
    assert release.container("kube-scheduler")["livenessProbe"]["httpGet"]["port"] == lives_by


@pytest.mark.parametrize(("serve", "seconds"), [({}, 4), ({"bindTimeout": "30s"}, 30)])
def test_the_scheduler_waits_longer_than_a_binding_can_take(serve, seconds):
    release = render(bind=True, serve=serve)
    judge, binder = release.scheduler_config["extenders"]
    assert parsed(release)["bind_timeout"] == seconds
    assert int(binder["httpTimeout"].removesuffix("s")) > LEASE_DURATION + seconds
    assert "httpTimeout" not in judge


@pytest.mark.parametrize(("fail_open", "warnings"), [(True, 2), (False, 0)])
def test_the_notes_and_the_config_warn_that_bind_guarantees_nothing_when_failing_open(fail_open, warnings):
    output = helm(
        "install", "fairweir", CHART, "--dry-run=client", values={"bind": True, "failOpen": fail_open}
    )
    assert output.count("WARNING: bind=true guarantees nothing with failOpen=true") == warnings


def test_a_frozen_sidecar_costs_the_time_that_the_docs_give():
    def killed_after(container):
        """The first probe to fail begins up to a period after the freeze, and each waits for its timeout."""
        probe = render().container(container)["livenessProbe"]
        each = max(probe["periodSeconds"], probe["timeoutSeconds"])
        return (
            probe["periodSeconds"] + probe["failureThreshold"] * each + probe["terminationGracePeriodSeconds"]
        )

    # A rival tries for the Lease every 2 s with up to 120% of jitter. Its sidecar then polls, waits and catches up.
    hand_over = 2 * 2.2 + 0.5 + 1 + 1
    sidecar, scheduler = killed_after("fairweir"), killed_after("kube-scheduler")
    assert sidecar + 2 <= scheduler, "a kubelet ends one container after the other"
    assert scheduler + hand_over <= 30
    docs = " ".join((DEPLOY.parent / "docs/install.md").read_text().split())
    assert f"frozen sidecar is killed within {sidecar} s" in docs
    assert f"is restarted within {scheduler} s" in docs
    assert "schedules within 30 s" in docs


@pytest.mark.parametrize("container", ["fairweir", "kube-scheduler"])
def test_a_sidecar_that_is_slow_to_start_gets_neither_container_restarted(container):
    probes = render().container(container)
    assert probes["startupProbe"]["httpGet"] == probes["livenessProbe"]["httpGet"]
    assert probes["startupProbe"]["periodSeconds"] * probes["startupProbe"]["failureThreshold"] == 120


@pytest.mark.parametrize(
    ("given", "tag"),
    [("1.34", "v1.34.0"), ("v1.31", "v1.31.0"), ("1.37.2", "v1.37.2"), ("v1.33.10+k3s1", "v1.33.10")],
)
def test_the_schedulers_image_has_a_tag_however_the_clusters_version_is_written(given, tag):
    assert render(given).container("kube-scheduler")["image"].endswith(f"/kube-scheduler:{tag}")


@pytest.mark.parametrize(
    ("given", "rolling"),
    [
        ({}, {"maxUnavailable": 0, "maxSurge": 1}),
        (
            {"rollingUpdate": {"maxUnavailable": "50%", "maxSurge": 0}},
            {"maxUnavailable": "50%", "maxSurge": 0},
        ),
        ({"type": "Recreate"}, None),
    ],
)
def test_the_strategy_is_a_value(given, rolling):
    (deployment,) = render(strategy=given).all("Deployment")
    expected = {"type": "RollingUpdate", "rollingUpdate": rolling} if rolling else {"type": "Recreate"}
    assert deployment["spec"]["strategy"] == expected


def test_values_that_an_older_release_lacks_take_their_defaults():
    older = render(bind=True, strategy=None, flowSchemas=None, serve={"bindTimeout": None})
    usual = render(bind=True, serve={})
    assert older.all("Deployment")[0]["spec"]["strategy"] == usual.all("Deployment")[0]["spec"]["strategy"]
    assert (
        older.all("FlowSchema")
        == usual.all("FlowSchema")
        != render(flowSchemas=False).all("FlowSchema")
        == []
    )
    assert older.scheduler_config == usual.scheduler_config


def test_images_follow_the_projects_version_and_the_clusters():
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    images = [container["image"] for container in render().pod["spec"]["containers"]]
    assert images == [f"localhost/fairweir:{version}", "registry.k8s.io/kube-scheduler:v1.34.3"]


def test_a_change_to_the_schedulers_config_restarts_it():
    before, after = render(), render(scheduler={"profile": {"percentageOfNodesToScore": 10}})
    assert after.scheduler_config["profiles"] == [
        {"schedulerName": "fairweir", "percentageOfNodesToScore": 10}
    ]
    assert before.pod != after.pod


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}}, "set image.repository"),
        ({"failopen": True}, "failopen"),
        ({"serve": {"holdTime": "0s"}}, "holdTime"),
        ({"serve": {"defaultMax": {"memory": "4 GB"}}}, "memory"),
        ({"serve": {"startTimeout": "0s"}}, "startTimeout"),
        ({"serve": {"gangKinds": ["Deployment"]}}, "gangKinds"),
        ({"serve": {"bindTimeout": "1m"}}, "bindTimeout"),
        ({"strategy": {"rollingUpdate": {"maxSurge": "one"}}}, "maxSurge"),
        ({"countedResources": ["*"]}, "countedResources"),
        ({"ports": {"page": 9090}}, "are the same"),
        ({"schedulerName": "default-scheduler"}, "the cluster's own scheduler"),
        ({"mode": "gate"}, "mode"),
        ({"mode": "gates", "ports": {"webhook": 9090}}, "are the same"),
        ({"mode": "gates", "gates": {"addWith": "policy"}}, "needs Kubernetes 1.36"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, cause):
    with pytest.raises(HelmError, match=cause):
        render(**values)


def test_monitoring_carries_the_alerts_and_the_dashboard_unchanged():
    on = dict.fromkeys(["serviceMonitor", "prometheusRule", "dashboard"], True)
    release = render(monitoring={**on, "labels": {"release": "prometheus"}})
    (service,), (monitor,), (rule,) = map(release.all, ["Service", "ServiceMonitor", "PrometheusRule"])
    (dashboard,) = (
        each for each in release.all("ConfigMap") if "grafana_dashboard" in each["metadata"]["labels"]
    )
    assert rule["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert json.loads(dashboard["data"]["fairweir.json"]) == json.loads(
        (CHART / "files/dashboard.json").read_text()
    )
    assert all(each["metadata"]["labels"]["release"] == "prometheus" for each in (monitor, rule, dashboard))
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= release.pod["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_the_gpu_values_turn_on_reclaim_backfill_gangs_and_the_tenant_flags():
    values = yaml.safe_load(GPU_VALUES.read_text())
    release = render(**values)
    flags, usual = parsed(release), parsed(render())
    assert {name: flags[name] for name in map(snake, DEFAULTS["serve"]) if flags[name] != usual[name]} == {
        "reclaim": "on",
        "backfill": True,
        "gang_kinds": [",".join(each for each in GANG_KINDS if each != "Job")],
        "restrict_namespaces": True,
        "require_group": True,
    }
    assert list(flags["system_namespace"]) == ["kube-system"]
    assert rights(release.sidecar_rules()) >= EVICT
    assert release.scheduler_config["profiles"] == [
        {"schedulerName": "fairweir", **values["scheduler"]["profile"]}
    ]


@pytest.mark.parametrize(
    "flags",
    [[], [f"--values={GPU_VALUES}"], [f"--values={GPU_VALUES}", "--set=mode=gates"]],
    ids=["defaults", "gpu", "gates"],
)
def test_helm_finds_no_fault(flags):
    linted = helm("lint", "--strict", "--kube-version=1.34.3", CHART, *flags, values={})
    assert "0 chart(s) failed" in linted
