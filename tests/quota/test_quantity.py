import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quota import Quantity, QuantityError

TABLE = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "recorded/quantities.jsonl").read_text("utf-8").splitlines()
]
# Kubernetes runs out of suffixes above E and prints 1000E as "1". A large limit must not read as a small one.
PRINTED_WITHOUT_LOSS = {"1000E": "1000E"}


@pytest.mark.parametrize("row", [row for row in TABLE if row["valid"]], ids=lambda row: row["text"])
def test_reads_and_prints_as_kubernetes_does(row):
    quantity = Quantity(row["text"])
    assert str(quantity) == PRINTED_WITHOUT_LOSS.get(row["text"], row.get("recanonical", row["canonical"]))
    if "milli" in row:
        assert quantity.milli_value == int(row["milli"])
    if "value" in row:
        assert quantity.value == int(row["value"])


@pytest.mark.parametrize("text", [row["text"] for row in TABLE if not row["valid"]])
def test_refuses_what_kubernetes_refuses(text):
    with pytest.raises(QuantityError, match="is not a quantity"):
        Quantity(text)


def test_byte_units_get_advice():
    with pytest.raises(QuantityError, match=r"write 4Gi .* or 4G "):
        Quantity("4GB")


@pytest.mark.parametrize(
    ("number", "text"), [(0.5, "500m"), (0.1, "100m"), (3, "3"), (1e-5, "10u"), (2.0, "2")]
)
def test_numbers_mean_what_they_look_like(number, text):
    assert Quantity(number) == Quantity(text)


@pytest.mark.parametrize(
    "value", ["1e999999999", "1e-101", "9" * 129, float("inf"), float("nan"), True, None]
)
def test_refuses_values_past_the_limits(value):
    with pytest.raises(QuantityError):
        Quantity(value)


def test_sums_are_exact_past_64_bits():
    assert (Quantity("5E") + Quantity("5E")).value == 10**19
    assert Quantity("0.1Gi") * 10 == Quantity("1Gi")


@settings(derandomize=True, max_examples=1000)
@given(st.text("0123456789.+-eEiKMGTPnumk ", max_size=12) | st.text(max_size=8))
def test_any_text_is_refused_or_prints_to_the_same_value(text):
    try:
        quantity = Quantity(text)
    except QuantityError:
        return
    assert Quantity(str(quantity)) == quantity


@pytest.mark.parametrize(
    ("text", "step", "rounded"), [("0.3335", "1m", "334m"), ("-1.5", "1", "-2"), ("1Gi", "1", "1Gi")]
)
def test_rounding_goes_away_from_zero_and_keeps_the_notation(text, step, rounded):
    assert str(Quantity(text).rounded_up(Quantity(step))) == rounded
