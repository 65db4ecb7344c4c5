"""A group's queue and usage."""

import re
import time
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from playwright.sync_api import expect

from quota.elastic import QuotaSpec
from quota.elastic.engine import KEPT_DAYS, day_number
from quota.steps import finish
from server.usage.record import contents_of, record_of
from tests.support.page import MARKUP
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Reply

GPU = "nvidia.com/gpu"


def store(api, days_ago, totals):
    """Returns the day."""
    day = datetime.now(UTC).date() - timedelta(days_ago)
    name = f"usage-{day_number(day) % KEPT_DAYS:02}"
    contents = contents_of(record_of(day, time.time(), totals, None, {}))
    stored = {"metadata": {"name": name, "resourceVersion": "1"}, **contents}
    api.always(f"/api/v1/namespaces/fairweir/configmaps/{name}", "list", Reply(msgspec.json.encode(stored)))
    return day


def owned_by(job, pod):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


@pytest.mark.parametrize("flags", [(), ("--gates",)], ids=["extender", "gates"])
def test_a_group_has_its_queue_and_a_plot_of_its_usage(serve, page, same_day, tmp_path, flags):
    make = SandboxObjects("ml")
    make.gates = bool(flags)
    with ScriptedApi(tmp_path) as api:
        api.put(make.node("node", {GPU: "8"}))
        api.put(make.group("lab", min={GPU: "8"}, budget={"period": "Day", "hours": {"cpu": "2.5"}}))
        api.put(make.group("vision", parent="lab", namespaces=["ml"], min={GPU: "8"}, max={GPU: "8"}))
        duration = {"fairweir.io/expected-duration": "2h"}
        status = {"phase": "Running", "startTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        api.put(make.pod("old", {GPU: "8"}, nodeName="ml-node", annotations=duration) | {"status": status})
        for number in range(2):
            api.put(owned_by("train", make.pod(f"train-{number}", {GPU: "4"}, priority=1)))
        api.put(owned_by(MARKUP, make.pod("next", {GPU: "1"})))
        api.put(make.pod("picky", {GPU: "1"}, nodeSelector={"zone": "moon"}))
        store(api, 0, {})
        day = store(api, 2, {"vision": {GPU: (150 * 3600, 50 * 3600)}})
        store(api, 3, {"vision": {GPU: (100 * 3600, 0)}})
        server = serve(f"--kubeconfig={api.kubeconfig}", "--usage-store=fairweir/usage", *flags)
        page.goto(f"{server.wait_ready().http_url}/?group=lab")
        expect(page.locator("#group")).to_contain_text("Waiting in the groups below: vision (4 pods).")
        expect(page.locator("#group")).to_contain_text("cpu budget 2.5 hours a day: 0 used, 2.5 left.")
        page.locator("#group").get_by_role("link", name="vision").press("Enter")

        jobs = page.locator(".queue tbody tr")
        expect(jobs.first.locator("th, td")).to_have_text(
            ["1", "ml/train Job, 2 pods", f"8 {GPU}", re.compile("would exceed"), re.compile("in (2h|1h5.m)")]
        )
        expect(jobs.locator(".place")).to_have_text(["1", "3", "\N{EN DASH}"])
        expect(jobs.nth(1)).to_contain_text(re.compile(f"{re.escape(MARKUP)}.*unknown"))
        expect(page.locator("#group")).to_contain_text("A start is unknown, as it is not known when")
        assert not page.locator("img").count()
        expect(page.locator("#group")).to_contain_text(f"That is so for ml/{MARKUP}.")

        plot = page.locator(".plot", has_text=GPU)
        expect(plot.locator(".legend li")).to_have_text(["250 owned", "50 borrowed"])
        heights = plot.locator(".day").evaluate_all(
            "all => all.map(it => [...it.children].map(i => i.offsetHeight))"
        )
        unit = plot.locator(".days").evaluate("it => it.clientHeight") / 200
        assert len(heights) == 30
        assert [each for each in heights if sum(each) > 1] == [
            pytest.approx([100 * unit, 0], abs=1),
            pytest.approx([150 * unit, 50 * unit], abs=1),
        ]
        plot.get_by_text("By day").press("Enter")
        expect(plot.get_by_role("row", name=f"{day:%b} {day.day} 150 50")).to_be_visible()
        jobs.first.get_by_role("link").press("Enter")
        expect(page.locator("#waiting details[open]")).to_contain_text(re.compile("ml/train-0.*Start"))
        expect(plot.get_by_role("table")).to_be_visible()
        page.set_viewport_size({"width": 340, "height": 700})
        assert page.evaluate(
            "[...document.querySelectorAll('html, section')].every(e => e.scrollWidth <= 340)"
        )


async def test_a_deleted_group_keeps_its_usage_with_bytes_in_gib_and_says_what_is_missing(site):
    ledger = site.manager.usage
    finish(ledger.add_day(day_number(ledger.today), {"gone": {"memory": (2**30 * 7200, 0)}}))
    group = (await site.view(group="gone"))["group"]
    [plot] = group["usage"]["plots"]
    assert (group["row"], plot["unit"], plot["hours"][-1]) == (None, "GiB-hours", [2, 0])
    assert "no --usage-store" in group["usage"]["gaps"][0]


async def test_a_long_queue_and_many_children_are_cut_and_counted(site):
    site.manager.apply_quotas([QuotaSpec(f"team-{number}", parent="research") for number in range(22)])
    for number in range(60):
        site.add(f"own-{number}", "vision", bound=False, cpu=1)
        site.add(f"other-{number}", f"team-{number % 22}", bound=False, cpu=1)
    queue = (await site.view(group="vision"))["group"]["queue"]
    assert ([job["place"] for job in queue["jobs"]], queue["more"]) == (list(range(1, 51)), 10)
    below = (await site.view(group="research"))["group"]["below"]
    assert (len(below["first"]), below["more"]) == (20, 3)
