"""`fairweir import` as a command. tests/quota/importing judges what its groups admit."""

import random
from pathlib import Path

import pytest
import yaml

from server.files.errors import InputError
from tests.support.imported import Imported, as_text, manifest, resource_quota, run
from tests.support.malformed import spoil_json
from tests.support.sidecar import fairweir

SAMPLE = Path(__file__).parents[2] / "support/other_quotas.yaml"
OBJECTS = list(yaml.safe_load_all(SAMPLE.read_text()))


def test_the_manifests_go_to_standard_output_and_the_rest_names_its_line():
    result = fairweir("import", "-f", SAMPLE)
    names = [each["metadata"]["name"] for each in yaml.safe_load_all(result.stdout)]
    assert (result.returncode, sorted(names)) == (0, ["1e3", "batch", "h100", "llm", "research", "y"])
    assert names.index("h100") < names.index("research") < names.index("llm")
    assert f"{SAMPLE}:1: ResourceQuota 1e3/compute: spec.hard.limits.cpu: not carried over" in result.stderr
    assert "metadata.labels: not copied: app.kubernetes.io/managed-by" in result.stderr


def test_neither_order_nor_repeats_nor_a_second_import_change_the_result():
    text = Imported(OBJECTS).text
    assert Imported(OBJECTS[::-1], OBJECTS).text == text
    assert Imported({"apiVersion": "v1", "kind": "List", "items": OBJECTS}).text == text
    assert run("import", text).stdout == text


def test_a_quota_of_a_kind_that_is_not_read_is_not_passed_over():
    other = manifest("quota.openshift.io/v1", "ClusterResourceQuota", "b")
    result = run("import", as_text([resource_quota("a", {"cpu": 1}), other]))
    assert (result.exit_code, result.stdout.count("kind: QuotaGroup")) == (3, 1)
    assert "ClusterResourceQuota b: this kind of quota (quota.openshift.io/v1) is not read" in result.stderr


def test_one_bad_object_prints_nothing_of_the_good_ones(tmp_path):
    path = tmp_path / "quotas.yaml"
    path.write_text(SAMPLE.read_text().replace("capability:", "capabilty:"))
    result = fairweir("import", "-f", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "Queue batch: spec.capabilty: unknown field; did you mean capability?" in result.stderr


def test_an_export_that_failed_is_no_success():
    result = run("import", as_text([{"apiVersion": "v1", "kind": "List", "items": []}]))
    assert (result.exit_code, result.stdout) == (3, "")
    assert "nothing to import" in result.stderr


@pytest.mark.parametrize(("written", "sent"), [("011", "9"), ("0x10", "16"), ("1_0", "10"), ("9.0", "9")])
def test_an_amount_is_the_one_that_kubectl_gave_to_kueue(written, sent):
    text = run("import", SAMPLE.read_text().replace("nominalQuota: 8", f"nominalQuota: {written}")).stdout
    specs = {each["metadata"]["name"]: each["spec"] for each in yaml.safe_load_all(text)}
    assert specs["llm"]["min"]["nvidia.com/gpu@h100"] == sent


@pytest.mark.parametrize("amount", ["true", "[1]", ""])
def test_what_is_no_amount_is_refused(amount):
    with pytest.raises(InputError, match=r"ClusterQueue llm: .*nominalQuota"):
        run("import", SAMPLE.read_text().replace("nominalQuota: 8", f"nominalQuota: {amount}"))


def test_spoilt_input_gives_an_error_or_a_result_that_passes_lint():
    chance, outcomes = random.Random(0), set()
    for _ in range(150):
        at = chance.randrange(len(OBJECTS))
        spoilt = spoil_json(chance, OBJECTS[at]).decode(errors="replace")
        try:
            result = run("import", f"{as_text(OBJECTS[:at] + OBJECTS[at + 1 :])}---\n{spoilt}\n")
        except InputError:
            outcomes.add(2)
            continue
        outcomes.add(result.exit_code)
        assert run("lint", result.stdout).exit_code == 0 if result.stdout else result.exit_code
    assert outcomes >= {0, 2}
