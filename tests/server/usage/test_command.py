"""`fairweir usage`, ListGroupUsage and the counter, on a server that has some days behind it."""

import asyncio
import csv
import json
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from quota import ResourceList
from quota.elastic import QuotaPod, QuotaSpec
from quota.elastic.engine import day_number
from quota.steps import finish
from server.cli.days import read_days
from server.cli.main import app
from server.cli.outcome import CommandError
from server.files.spreadsheet import name_as_cell
from server.rpc.generated.usage_pb2 import ListGroupUsageRequest
from tests.support.local_server import local_server, state_with
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"


@pytest.fixture
async def server(same_day):
    state = state_with(
        QuotaSpec("lab", is_parent=True, min={"cpu": 2}, max={"cpu": 9}),
        QuotaSpec("0012", parent="lab", min={"cpu": 2}),
    )
    ledger = state.engine.usage
    used = {GPU: (7200, 3600), f"{GPU}@h100": (3600, 0), "memory": (2**30 * 3600, 0), "cpu": (0, 1_800_000)}
    for back in (2, 3, 30):
        finish(ledger.add_day(day_number(ledger.today) - back, {"0012": used, "=gone": {GPU: (0, 36)}}))
    async with local_server(state) as started:
        started.ago = lambda days, today=ledger.today: str(today - timedelta(days))
        yield started


async def usage(server, *flags):
    arguments = ["usage", f"--server={server.address}", *flags]
    return await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)


async def test_the_table_has_the_hours_of_the_last_week(server):
    result = await usage(server, "--since=7d")
    assert [line.split() for line in result.stdout.splitlines()[3:]] == [
        ["GROUP", "PARENT", "RESOURCE", "OWNED", "BORROWED", "TOTAL", "DIRECT"],
        ["0012", "lab", "cpu", "0.00", "1.00", "1.00", "1.00"],
        ["0012", "lab", "memory", "(GiB)", "2.00", "0.00", "2.00", "2.00"],
        ["0012", "lab", GPU, "4.00", "2.00", "6.00", "6.00"],
        ["0012", "lab", f"{GPU}@h100", "2.00", "0.00", "2.00", "2.00"],
        ["=gone", GPU, "0.00", "0.02", "0.02", "0.02"],
    ]
    assert "has no --usage-store" in result.stderr
    assert "Nothing was used" in (await usage(server, "--group=lab")).stdout


async def test_json_has_the_days_between_two_dates(server):
    since, until = server.ago(90), server.ago(3)
    result = await usage(server, f"--since={since}", f"--until={until}", "--daily", "--group==gone", "-ojson")
    data = json.loads(result.stdout)
    row = {"group": "=gone", "parent": "", "resource": GPU, "flavor": "", "owned_hours": 0}
    assert data["rows"] == [
        row | {"day": server.ago(back), "borrowed_hours": 0.01, "direct_hours": 0.01} for back in (30, 3)
    ]
    assert (data["since"], data["until"]) == (server.ago(63), until)
    assert "no longer kept" in data["problems"][0]


async def test_time_that_nobody_counted_and_dropped_totals_are_told_for_the_days_asked_for(server):
    ledger = server.state.engine.usage
    today = day_number(ledger.today)
    ledger.unseen, ledger.trimmed = (
        {today - 1: 7200, today - 2: 20, today - 30: 7200},
        {today - 3, today - 30},
    )
    said = (await usage(server)).stderr
    assert f"no replica counted for 120 minutes on {server.ago(1)}: " in said
    assert f"some totals of {server.ago(3)} were dropped" in said


async def test_csv_keeps_names_text_and_has_every_page(server):
    ledger = server.state.engine.usage
    finish(ledger.add_day(day_number(ledger.today), {f"team-{n}": {GPU: (1, 0)} for n in range(250)}))
    rows = list(csv.DictReader((await usage(server, "-ocsv")).stdout.splitlines()))
    assert [row["group"] for row in rows[3:6]] == ["'0012", "'=gone", "team-0"]
    assert list(rows[3].values())[3:] == ["lab", GPU, "h100", "2.000000", "0.000000", "2.000000"]
    assert len(rows) == 5 + 250


def test_only_names_that_a_spreadsheet_would_change_get_an_apostrophe():
    changed = ["=1+1", "+a", "-a", "@a", "\tx", "0012", "1e5", "1-2", "TRUE", "mar-1", "sept2", "dec.2026"]
    kept = ["vision", "marketing-1", "may", "e5", "nvidia.com/gpu", ""]
    assert [*map(name_as_cell, changed + kept)] == [f"'{name}" for name in changed] + kept


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--since=1m"], "could be minutes or months"),
        (["--until=2026-13"], "neither a date"),
        (["--until=0001-01"], "kept only for the days from"),
        (["--since=soon"], "neither a date"),
        (["--since=999999999d"], "neither a date"),
        (["--since=1d", "--until=3d"], "is after --until"),
        (["--since=2020-01-01", "--until=2020-01-31"], "kept only for the days from"),
        (["--group=nobody"], "there is no group 'nobody'"),
    ],
)
async def test_a_wrong_call_is_told_why(server, flags, error):
    with pytest.raises(CommandError, match=error):
        await usage(server, *flags)


@pytest.mark.parametrize(
    ("since", "until", "days"),
    [
        ("", "", "03-03 03-10"),
        ("", "2028-02-20", "02-13 02-20"),
        ("2028-02", "2028-02", "02-01 02-29"),
        ("2w", "36h", "02-25 03-08"),
    ],
)
def test_days_are_dates_months_or_times_ago(since, until, days):
    found = read_days(since, until, datetime(2028, 3, 10, 6, tzinfo=UTC))
    assert " ".join(f"{each:%m-%d}" for each in found) == days


async def test_an_empty_export_is_warned_of(server):
    assert "or fairweir was not counting then" in (await usage(server, "-A", "--until=40d", "-ocsv")).stderr


async def test_the_call_refuses_a_day_that_does_not_exist(server):
    with pytest.raises(grpc.RpcError, match="'2026-02-30' is not a date"):
        await server.quotas.ListGroupUsage(ListGroupUsageRequest(since="2026-02-30"))


async def test_the_counter_starts_at_zero_and_grows_by_core_seconds(server):
    async def scrape():
        async with server.http.get(f"{server.http_url}/metrics") as reply:
            samples = (
                it for each in text_string_to_metric_families(await reply.text()) for it in each.samples
            )
        return {
            it.labels["kind"]: it.value
            for it in samples
            if it.name == "fairweir_group_usage_seconds_total"
            and (it.labels["group"], it.labels["resource"]) == ("0012", "cpu")
        }

    engine = server.state.engine
    assert await scrape() == {"owned": 0, "borrowed": 0}
    began = engine.usage.now
    engine.apply_pod(QuotaPod("pod", quota="0012", requests=ResourceList(cpu=3), node_name="node"))
    await eventually(lambda: engine.usage.now > began + 0.1)
    counted = await scrape()
    assert 0.1 < counted["borrowed"] <= engine.usage.now - began + 1e-6
    assert counted["owned"] == pytest.approx(2 * counted["borrowed"])
