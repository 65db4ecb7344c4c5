"""What is shipped for Prometheus and Grafana, against promtool and a real scrape."""

import asyncio
import json
import re
import subprocess
from pathlib import Path
from string import Template

import pytest
import yaml

from tests.support.tools import require

ROOT = Path(__file__).parents[3]
RULES = ROOT / "deploy/helm/fairweir/files/alerts.yaml"
DASHBOARD = ROOT / "deploy/helm/fairweir/files/dashboard.json"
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


async def test_every_panel_runs_and_shows_groups_the_same_with_one_replica_or_two(site, tmp_path):
    series = [
        {"series": f"{sample.name}{{{labels}}}", "values": str(sample.value)}
        for sample in await site.samples()
        for job, instance in (("one", "a"), ("two", "a"), ("two", "b"))
        if (labels := _labels(sample.labels | {"job": job, "instance": instance}))
    ]
    checks = []
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel.get("targets", ()):
            one, two = (_query(target["expr"], job) for job in ("one", "two"))
            if re.search("fairweir_(group|tree|waiting|invalid)", one):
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
