"""Flavors in files: `lint` and `serve -f`."""

import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from server.cli import lint as command
from server.rpc.generated import scheduler_pb2 as pb

PATH = Path(__file__).parents[3] / "examples/flavors.yaml"
EXAMPLE = PATH.read_text()
GPU = "nvidia.com/gpu"
CAPACITY = f"--capacity={GPU}@h100=32,{GPU}@a100=24"
A100_LABELS = "{nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}"
INTERNS = f"max: {{{GPU}@h100: 2}}"
WEIGHT = f"\n  weight: {{{GPU}: 32}}"
APP = typer.Typer()
APP.command()(command.lint)


@pytest.fixture
def lint(tmp_path):
    def run(text, *flags):
        (file := tmp_path / "q.yaml").write_text(text)
        result = CliRunner().invoke(APP, ["-o", "json", *flags, str(file)], catch_exceptions=False)
        found = json.loads(result.stdout)
        assert result.exit_code == bool(found["errors"])
        return found["errors"], found["warnings"]

    return run


@pytest.mark.parametrize("flags", [(), (CAPACITY,)])
def test_the_example_draws_no_warning(lint, flags):
    assert lint(EXAMPLE, *flags) == ([], [])


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("@h100: 2", "@h10: 2", f"interns: spec.max.{GPU}@h10: there is no flavor 'h10'; did you mean h100?"),
        (
            "@h100: 32",
            "@t4: 32",
            f"llm: spec.min.{GPU}@t4: there is no flavor 't4'; the flavors are a100, h100",
        ),
        (
            "weight: {",
            "weight: {cpu@H100: 1, ",
            "spec.weight.cpu@H100: there is no flavor 'H100'; did",
        ),
        ("@h100: 2", "@a100@h100: 2", "write RESOURCE@FLAVOR"),
        ("name: a100", "name: h100", "Flavor h100: metadata.name: flavor h100 is already defined at"),
        ("name: a100", "name: A100", "Flavor A100: metadata.name: a name is 1 to 63 lower-case letters"),
        ("order: 1", "capacity: {cpu@a100: 1}", "spec.capacity.cpu@a100: name the plain resource"),
        ("order: 1", "order: first", "Flavor a100: spec.order"),
        ("nodeLabels", "nodelabels", "spec.nodelabels: unknown field; did you mean nodeLabels?"),
        (A100_LABELS, "{model: }", "spec.nodeLabels: the API server drops a label with no value"),
        ("kind: Flavor", "kind: Flavour", "kind: 'Flavour' is unknown; did you mean Flavor?"),
        ("fairweir.io/v1alpha1", "fairweir.io/v1", "did you mean fairweir.io/v1alpha1?"),
        ("fairweir.io/v1alpha1", "fairwier.io/v1alpha1", "has no Flavor; write fairweir.io/v1alpha1"),
    ],
)
def test_a_mistake_is_one_error_that_names_its_place(lint, right, wrong, error):
    [said], _ = lint(EXAMPLE.replace(right, wrong, 1))
    assert error in said


def test_a_capacity_of_an_unknown_flavor_is_an_error(lint):
    [said], _ = lint(EXAMPLE, f"--capacity={GPU}@a10=1")
    assert said == f"--capacity: {GPU}@a10: there is no flavor 'a10'; did you mean a100?"


@pytest.mark.parametrize(
    ("right", "wrong", "flags", "warning"),
    [
        (
            A100_LABELS,
            "{pool: cheap}",
            (),
            "h100: spec.nodeLabels: it overlaps flavor a100, and a node that matches",
        ),
        (A100_LABELS, "{}", (), "a100: spec.nodeLabels: it overlaps flavor h100"),
        (
            INTERNS,
            f"max: {{{GPU}@h100: 2, {GPU}: 1}}",
            (),
            f"2 is out of reach, as its max of {GPU} is lower",
        ),
        (INTERNS, f"max: {{{GPU}@h100: 2, gpu@h100: 1}}", (), "spec.max.gpu@h100: no pod can ask for this"),
        (INTERNS, f"max: {{{GPU}@h100: 2, memory@a100: 8}}", (), "spec.max.memory@a100: 8 is in bytes"),
        (WEIGHT, "", (), f"interns: its weight for all {GPU} is only 2"),
        (
            INTERNS + WEIGHT,
            "max: {cpu@h100: 2}",
            (),
            f"interns: spec.max omits {GPU}, which llm is guaranteed",
        ),
        (
            "@h100: 32}",
            f"@h100: 32}}\n  lendingLimit: {{{GPU}@a100: 1}}",
            (),
            "it has no effect, as the min is 0",
        ),
        ("", "", (f"--capacity={GPU}@a100=40",), f"the capacity has no {GPU}@h100"),
        ("", "", (f"--capacity={GPU}@a100=40,{GPU}@h100=8",), f"mins for {GPU}@h100 add up to 32, more than"),
    ],
)
def test_what_is_doubtful_is_one_warning(lint, right, wrong, flags, warning):
    errors, [said] = lint(EXAMPLE.replace(right, wrong, 1), *flags)
    assert (errors, warning in said) == ([], True), said


def test_with_no_flavor_in_the_files_only_a_quota_group_fails(lint):
    groups = EXAMPLE.split("---\n")[3]
    [error], _ = lint(groups)
    assert error.endswith(f"spec.max.{GPU}@h100: there is no flavor 'h100' in these files")
    old = "apiVersion: scheduling.sigs.k8s.io/v1alpha1\nkind: ElasticQuota\nmetadata: {name: a}\n"
    errors, [warning] = lint(f"{old}spec: {{{INTERNS}}}\n")
    assert (errors, "there is no flavor 'h100' in these files" in warning) == ([], True)


def test_another_products_flavor_is_passed_over(lint):
    assert lint(
        f"{EXAMPLE}---\napiVersion: openstack.k-orc.cloud/v1alpha1\nkind: Flavor\nmetadata: {{name: a}}"
    ) == ([], [])


def test_a_standalone_server_takes_flavors_from_its_files_and_their_capacity_from_the_flag(serve):
    server = serve("-f", PATH, f"--capacity={GPU}@h100=32,{GPU}@a100=1")
    pods = [pb.Pod(name=name, namespace="interns", requests={GPU: "1"}) for name in "abcd"]
    decisions = [server.scheduler.Reserve(pb.ReserveRequest(pod=pod)).decision for pod in pods]
    assert [(each.fits, each.flavor) for each in decisions] == [
        (True, "a100"),
        (True, "h100"),
        (True, "h100"),
        (False, ""),
    ]
