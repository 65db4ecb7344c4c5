"""CEL selectors mean what they do in Kubernetes, or else say why they cannot be evaluated."""

import subprocess
import sys

import pytest

from quota.devices.selectors import SelectableDevice, SelectorError
from quota.objects.decode import decode
from quota.objects.devices import Device, DeviceSelector
from tests.support.device_objects import cel

DEVICE = {
    "attributes": {
        "productName": {"string": "NVIDIA A100"},
        "index": {"int": 0},
        "mig": {"bool": False},
        "driverVersion": {"version": "1.10.0"},
        "resource.kubernetes.io/pcieRoot": {"string": "pci0"},
    },
    "capacity": {"memory": {"value": "40Gi"}},
}
OWN = 'device.attributes["gpu.nvidia.com"]'


def matches(*expressions):
    selectors = [decode(each, DeviceSelector) for each in cel(*expressions)]
    return SelectableDevice("gpu.nvidia.com", decode(DEVICE, Device)).matches(selectors)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        (f"device.driver == 'gpu.nvidia.com' && {OWN}.index == 0 && !{OWN}.mig", True),
        (f"{OWN}.productName.lowerAscii().matches('^.*a100.*$')", True),
        (f"{OWN}.productName in ['T4', 'L4']", False),
        ('device.attributes["resource.kubernetes.io"].pcieRoot == "pci0"', True),
        ('"model" in device.attributes["other.example.com"]', False),
        (f"has({OWN}.absent) && {OWN}.absent == 1", False),
        ('device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("40960Mi")) == 0', True),
        ('device.capacity["gpu.nvidia.com"].memory.isGreaterThan(quantity("43G"))', False),
        (f'{OWN}.driverVersion.isGreaterThan(semver("1.9.0"))', True),
        (f'{OWN}.driverVersion.isLessThan(semver("1.10.0-rc.1"))', False),
        (f'{OWN}.driverVersion == semver("1.10.0")', True),
        (f"[0, 1].exists(n, n == {OWN}.index)", True),
    ],
)
def test_selectors_see_attributes_and_capacities_by_domain(expression, result):
    assert matches(expression) is result


def test_a_selector_is_not_evaluated_for_a_device_that_is_ruled_out():
    assert not matches('device.driver == "other"', f"{OWN}.absent == 1")


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        (f"{OWN}.absent == 1", "has no 'absent'"),
        (f"{OWN}.index", "neither true nor false"),
        (f"{OWN}.driverVersion.major() == 1", "major"),
        ("device.driver ==", "syntax"),
        ("(" * 500 + "true" + ")" * 500, "syntax"),
        ("true" + " " * 1024, "longer than"),
        ("[1].all(a, [1].all (b, true))", "more than one macro"),
        (f"{[1] * 50}.all(a, [{'device, ' * 20}].size() > 0)", "has a macro that loops and is longer"),
        ("[device] + " * 20 + "[] == []", "more than 8 times"),
        ("[1].map(a, device).size() > 0", "macro `map`"),
        ("device.driver.matches('(a{999}){999}')", "short and plain"),
        ("device.driver.matches('(?i)[ -\U0010ffff]')", "short and plain"),
        ("device.driver.matches('a' + device.driver)", "short and plain"),
        ("[1].all(a, device.driver.matches('a'))", "beside a macro"),
        ("quantity('4GB') == 1", "quantity is given"),
        ("asInteger(1.0 / 0.0) == 1", "asInteger is given"),
    ],
)
def test_what_cannot_be_evaluated_or_could_take_long_is_an_error(expression, why):
    with pytest.raises(SelectorError, match=why):
        matches(expression)


def test_a_server_does_not_import_cel_until_it_has_a_selector():
    code = "import sys, server.app.serve, server.cli.main; sys.exit('cel' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
