import pytest
import typer
import typer.main

from quota import ResourceList
from server.cli.flags import parse_duration, parse_resources, parse_selector
from server.cli.main import app


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("1m30s", 90), ("500ms", 0.5), ("1.5h", 5400), ("2", 2), ("0", 0)]
)
def test_durations_are_written_as_in_kubernetes(text, seconds):
    assert parse_duration(text) == seconds


def test_resources_may_have_spaces_around_them():
    assert parse_resources("cpu=0.5, nvidia.com/gpu = 2,") == ResourceList({"nvidia.com/gpu": 2}, cpu="500m")


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("pool=gpu", True),
        ("pool==gpu,zone!=b", True),
        ("zone in (a, b),!spot", True),
        ("pool,zone notin (a,b)", False),
        ("example.com/absent", False),
    ],
)
def test_selectors_are_written_as_for_kubectl(selector, matches):
    assert parse_selector(selector).matches({"pool": "gpu", "zone": "a"}) is matches


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_duration, "-1s"),
        (parse_duration, "nan"),
        (parse_duration, "1.2.3"),
        (parse_resources, "cpu"),
        (parse_resources, "cpu=1,cpu=2"),
        (parse_resources, "cpu=-1"),
        (parse_resources, "cpu=1,5"),
        (parse_selector, "pool gpu"),
        (parse_selector, ""),
    ],
)
def test_a_wrong_value_is_refused(parse, text):
    with pytest.raises(typer.BadParameter):
        parse(text)


def test_each_flag_has_its_environment_variable():
    for command in typer.main.get_command(app).commands.values():
        for option in (each for each in command.params if each.opts[0].startswith("--")):
            assert option.envvar == "FAIRWEIR_" + option.opts[0][2:].upper().replace("-", "_")
