"""What is shipped for Prometheus and Grafana, against promtool and a real scrape."""

import asyncio
import json
import re
import subprocess
from itertools import product
from pathlib import Path
from string import Template

import pytest
import yaml

from tests.support.tools import require

ROOT = Path(__file__).parents[3]
RULES = ROOT / "deploy/helm/fairweir/files/alerts.yaml"
DASHBOARD = ROOT / "deploy/helm/fairweir/files/dashboard.json"
PANELS = json.loads(DASHBOARD.read_text())["panels"]
MANUAL = ROOT / "docs/monitoring.md"
CASES = Path(__file__).with_name("alert_cases.yaml")


def promtool(*arguments):
    done = subprocess.run([require("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def named_in(text):
    return set(re.findall(r"\bfairweir_\w+", text))


@pytest.fixture
async def exported(site):
    """Metrics, and the series of histograms. One that has no samples in a standalone server is still declared."""
    text = await site.text("/metrics")
    return set(re.findall(r"^(?:# TYPE )?(fairweir_\w+)", text, re.MULTILINE))


def test_the_rules_are_valid_and_fire_when_they_should():
    promtool("check", "rules", RULES)
    promtool("test", "rules", CASES)


@pytest.mark.parametrize("path", [MANUAL, CASES], ids=lambda path: path.name)
def test_every_alert_is_documented_and_tried(path):
    alerts = {
        rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    }
    assert set(re.findall(r"\bFairweir[A-Z]\w+", path.read_text())) == alerts


@pytest.mark.parametrize("path", [RULES, DASHBOARD, MANUAL], ids=lambda path: path.name)
async def test_every_metric_that_is_named_exists(exported, path):
    assert set() < named_in(path.read_text()) <= exported


async def test_every_metric_is_documented(exported):
    families = {re.sub("_(bucket|count|sum)$", "", name) for name in exported}
    assert families <= named_in(MANUAL.read_text())


def test_each_panel_has_an_id_and_a_place_of_its_own():
    ids = [panel["id"] for panel in PANELS]
    cells = [
        cell
        for at in (panel["gridPos"] for panel in PANELS)
        for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert (len(set(ids)), len(set(cells))) == (len(ids), len(cells))


def test_each_query_uses_only_labels_that_its_metrics_have_and_its_legend_only_those_that_it_keeps():
    rows = re.findall(r"^\| `(fairweir_\w+)` \|([^|]*)\|", MANUAL.read_text(), re.MULTILINE)
    documented = {name: set(re.findall(r"\w+", labels)) for name, labels in rows}
    for target in (target for panel in PANELS for target in panel.get("targets", ())):
        kept = set(re.findall(r"\w+", " ".join(re.findall(r" by \((.*?)\)", target["expr"]))))
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= kept, target
        for name, matchers in re.findall(r"(fairweir_\w+){(.*?)}", target["expr"]):
            has = documented.get(name.removesuffix("_bucket"), set()) | {"namespace", "job", "instance"}
            used = set(re.findall(r"(\w+)[=!]", matchers)) | kept
            assert used <= has | ({"le"} if name.endswith("_bucket") else set()), target


async def test_the_manual_gives_each_metric_the_labels_that_it_has(site):
    manual = MANUAL.read_text()
    for name, labels in {each.name: set(each.labels) for each in await site.samples()}.items():
        if row := re.search(rf"^\| `{name}` \|([^|]*)\|", manual, re.MULTILINE):
            assert set(re.findall(r"\w+", row[1])) == labels, name
        else:
            assert re.search("^fairweir_process_|_(bucket|count|sum)$", name)


async def test_every_panel_runs_and_shows_the_cluster_the_same_with_one_replica_or_two(site, tmp_path):
    """In gate mode a standby sees the released pods too, so every replica reports the holds."""
    assert site.manager.reserve(site.add("released", "speech", bound=False, memory="1Gi"), 0).fits
    series = [
        {"series": f"{sample.name}{{{labels}}}", "values": str(sample.value)}
        for sample in await site.samples()
        for job, instance in (("one", "a"), ("two", "a"), ("two", "b"))
        if (labels := _labels(sample.labels | {"job": job, "instance": instance}))
    ]
    checks = []
    for panel in PANELS:
        for target in panel.get("targets", ()):
            one, two = (_query(target["expr"], job) for job in ("one", "two"))
            if re.search("fairweir_(group|tree|waiting|invalid|holds\\b)", one):
                checks += [_gives(f"absent({two})"), _gives(f"({one}) != ({two})")]
            else:
                checks.append(_gives(f"({two}) < 0"))
            if panel["title"] == "The chosen groups together" and "group_used" in two:
                checks.append(_gives(two, {"labels": "{}", "value": 7.5}))
    cases = tmp_path / "cases.yaml"
    cases.write_text(
        json.dumps({"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]})
    )
    await asyncio.to_thread(promtool, "test", "rules", cases)


def _labels(labels):
    return ",".join(f'{name}="{value}"' for name, value in labels.items() if value)


def _query(expression, job):
    return Template(expression).substitute(
        namespace=".*", job=job, group=".*", resource="cpu", __rate_interval="5m"
    )


def _gives(expression, *samples):
    return {"expr": expression, "eval_time": "0m", "exp_samples": samples}
