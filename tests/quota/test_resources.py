import pytest

from quota import QuantityError
from quota import ResourceList as R
from quota.resources import amount_text, to_quantity


def test_lists_are_equal_by_value_and_a_zero_is_an_entry():
    assert R(cpu="1000m", memory="1Ki") == R(memory=1024, cpu=1)
    assert hash(R(cpu="1000m")) == hash(R(cpu=1))
    assert R(cpu=0) != R()


def test_exceeded_ignores_names_missing_on_either_side():
    assert R(cpu=3, memory=9, a=1, b=2).exceeded(R(memory=8, cpu=2, b=2, c=0)) == ["cpu", "memory"]


def test_arithmetic_reads_a_missing_entry_as_zero():
    assert R(cpu=1, a=2) + R(cpu="500m", b=1) == R(cpu="1.5", a=2, b=1)
    assert R(cpu=1) - R(cpu=1, b=1) == R(cpu=0, b=-1)
    assert R(cpu="250m") * 4 == R(cpu=1)
    assert R(cpu=1, a=5).max(R(cpu=2, a=1, b=0)) == R(cpu=2, a=5, b=0)


def test_names_can_be_listed_masked_and_tested():
    resources = R(memory=0, cpu=-1, a=2)
    assert resources.names() == ["a", "cpu", "memory"]
    assert resources.mask(["a", "x"]) == R(a=2)
    assert resources.intersection(["memory", "x", "a"]) == ["a", "memory"]
    assert resources.negative_names() == ["cpu"]
    assert "memory" in resources
    assert not resources.is_zero()
    assert R(cpu=0).is_zero()


def test_amounts_are_millicores_and_whole_units_rounded_up():
    assert R(cpu="0.0005", memory="1500m").amounts == {"cpu": 1, "memory": 2}
    assert str(R.from_amounts({"cpu": 1500, "memory": 2**30, "gpu": 2048})) == "cpu=1500m,gpu=2048,memory=1Gi"


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"memory": "4GB"}, "memory: '4GB' is not a quantity"),
        ({"": 1}, "not a resource name"),
        ({"a\nb": 1}, "control character"),
        ({"x" * 513: 1}, "at most 512"),
        ({f"r{n}": 1 for n in range(1025)}, "at most 1024"),
    ],
)
def test_a_bad_entry_is_named(entries, cause):
    with pytest.raises(QuantityError, match=cause):
        R(entries)


@pytest.mark.parametrize("name", ["cpu", "memory", "nvidia.com/gpu"])
def test_the_quick_way_to_print_an_amount_agrees_with_the_plain_one(name):
    for amount in (*range(-3, 3000), 10**6, 2**20, 2**30 + 1, 1024_000, 10**30):
        assert amount_text(name, amount) == str(to_quantity(name, amount))
