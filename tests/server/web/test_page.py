"""The page in Chromium, against a real `fairweir serve`."""

import re

import pytest
from playwright.sync_api import expect

from quota.objects.kinds import PODS
from server.rpc.generated import quota_pb2, scheduler_pb2, spec_pb2
from tests.support.page import EXAMPLE, MARKUP, apply, pod, poll, row
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Refuse


def test_it_follows_the_server_and_keeps_the_readers_place(serve, page):
    server = serve(*EXAMPLE)
    apply(server, pod("train", "vision", 9, node_name="node"), pod("next", "vision", 4))
    page.set_viewport_size({"width": 1400, "height": 300})
    page.goto(server.http_url)
    expect(row(page, "vision")).to_contain_text(
        re.compile("9 nvidia.com/gpu.*borrows 3.*min 6 runtime 12 max 12")
    )
    expect(row(page, "speech")).to_contain_text("can lend 6")
    bar = row(page, "vision").locator(".bar").last
    assert bar.locator(".borrows").bounding_box()["width"] == pytest.approx(
        bar.bounding_box()["width"] / 4, abs=1
    )

    summary = page.locator("summary", has_text="vision/next")
    summary.press("Enter")
    expect(page.locator("details")).to_contain_text("Remedy")
    page.evaluate("scrollTo(0, 100); getSelection().selectAllChildren(document.querySelector('.pod'))")
    apply(server, pod("api", "serving", 2, node_name="node"))
    server.scheduler.Reserve(scheduler_pb2.ReserveRequest(pod=pod("huge", "serving", 9)))
    # Nothing prompts it here: it asks again by itself.
    expect(page.locator("#refusals")).to_contain_text(re.compile("serving/huge.*never fits.*exceed its max"))
    expect(row(page, "serving")).to_contain_text("2 nvidia.com/gpu")
    expect(summary).to_be_focused()
    expect(page.get_by_text("Remedy")).to_be_visible()
    assert page.evaluate("[scrollY, getSelection().toString()]") == [100, "vision/next"]

    server.kill()
    page.get_by_role("button", name="Collapse all").click()
    expect(page.get_by_role("status")).to_contain_text("Connection lost")
    expect(row(page, "vision")).to_contain_text("borrows 3")
    server.start()
    expect(page.locator("#totals")).to_contain_text("0 pods running")
    expect(page.get_by_role("status")).to_be_empty()


def test_a_large_tree_is_folded_paged_and_searched_by_keyboard(serve, page):
    server = serve(*EXAMPLE)
    for number in range(120):
        spec = {"name": f"team-{number:03}", "parent": "research", "max": {"cpu": "1"}}
        server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec))
    names = page.locator(".name")
    page.goto(server.http_url)
    expect(names).to_have_text(["(cluster)", "research", "serving"])
    page.get_by_role("button", name="research").press("Enter")
    expect(names).to_have_count(50)
    expect(page.get_by_role("button", name="research", expanded=True)).to_be_focused()
    page.get_by_role("button", name="Next").press("Space")
    expect(page.locator("#pager")).to_contain_text(re.compile("Rows 51.100 of 125"))
    page.keyboard.type("/team-119")
    expect(names).to_have_text(["(cluster)", "research", "team-119"])
    page.reload()
    expect(names).to_have_text(["(cluster)", "research", "team-119"])
    page.get_by_role("button", name="Pause").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Paused")
    page.get_by_label("Which groups to show").select_option("borrows")
    expect(page.locator("#tree")).to_have_text("No group matches.")


def test_names_stay_text_and_fit_a_phone_behind_a_path_prefix(serve, page):
    server = serve(*EXAMPLE, "--shadow")
    name = MARKUP + "w" * 150
    odd = scheduler_pb2.Pod(uid="odd", name=name, quota="vision", requests={"cpu": "999", "<b>": "1"})
    apply(
        server,
        odd,
        scheduler_pb2.Pod(
            uid="stray", node_name="node", requests={"<b>" + "w" * 90: "1", "constructor": "1"}
        ),
    )
    server.scheduler.PreFilter(scheduler_pb2.PreFilterRequest(pod=odd))
    asked = []

    def proxy(route):
        asked.append(path := route.request.url.removeprefix(server.http_url))
        route.fulfill(response=route.fetch(url=server.http_url + path.removeprefix("/tools/quota")))

    page.route("**/*", proxy)
    page.set_viewport_size({"width": 340, "height": 700})
    policy = page.goto(f"{server.http_url}/tools/quota").headers["content-security-policy"]
    expect(page.get_by_role("status")).to_contain_text("Shadow mode")
    page.locator("summary").click()
    expect(page.locator("dl")).to_contain_text("<b> 1")
    expect(page.locator(".pod")).to_have_text([name, name])
    expect(page.locator("#refusals")).to_contain_text("would refuse")
    expect(row(page, "(default)")).to_contain_text("1 <b>www")
    assert page.locator("img").count() == 0
    assert page.evaluate("[...document.querySelectorAll('html, section')].every(e => e.scrollWidth <= 340)")
    assert all(path.startswith("/tools/quota") for path in asked)
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.unroute_all(behavior="ignoreErrors")


def test_it_shows_no_figures_until_the_server_is_synced(serve, page, tmp_path):
    with ScriptedApi(tmp_path) as api:
        api.always(PODS, "list", Refuse(500))
        page.goto(serve(f"--kubeconfig={api.kubeconfig}").http_url)
        expect(page.get_by_role("status")).to_contain_text(re.compile("Not synced.*not been listed yet"))
        expect(page.locator("main")).to_be_hidden()
        api.always(PODS, "list", None)
        expect(page.get_by_text("There are no groups yet.")).to_be_visible()
        expect(page.get_by_role("status")).to_be_empty()


def test_a_lower_effective_min_is_shown_and_borrowing_starts_there(serve, page):
    server = serve(*EXAMPLE)
    apply(server, pod("train", "vision", 4, node_name="node"))
    page.goto(server.http_url)
    expect(row(page, "vision")).to_contain_text(re.compile("can lend 2.*min 6 runtime"))
    expect(page.locator("#tree")).not_to_contain_text("effective")
    server.quotas.SetCapacity(quota_pb2.SetCapacityRequest(total={"cpu": "128", "nvidia.com/gpu": "8"}))
    poll(page)
    expect(row(page, "vision")).to_contain_text(re.compile(r"borrows 1.*min 6 \(effective 3\)"))
    bar = row(page, "vision").locator(".bar").last
    whole, tick = bar.bounding_box(), bar.locator(".min").bounding_box()
    assert tick["x"] - whole["x"] == pytest.approx(whole["width"] * 3 / 8, abs=2)


def test_use_that_a_quota_does_not_count_is_shown_in_its_row_and_the_clusters(serve, page):
    server = serve(*EXAMPLE)
    spec = {"name": "web", "max": {"cpu": "8"}, "namespaces": ["web"]}
    server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec))
    greedy = pod("greedy", "web", 8, node_name="node")
    greedy.requests["example.com/other"] = "1"
    apply(server, greedy, pod("train", "vision", 2, node_name="node"))
    page.goto(server.http_url)
    expect(row(page, "web")).to_contain_text(re.compile("8 nvidia.com/gpu.*8 not counted by quota"))
    expect(row(page, "(cluster)")).to_contain_text(re.compile("10 nvidia.com/gpu.*8 not counted by quota"))
    expect(page.locator("#tree")).not_to_contain_text("example.com/other")
    bar = row(page, "(cluster)").locator(".bar").last
    assert bar.locator(".uncounted").bounding_box()["width"] == pytest.approx(
        bar.bounding_box()["width"] / 2, abs=1
    )


def test_a_resource_that_no_node_lists_has_no_limit(serve, page, tmp_path):
    make = SandboxObjects("ml")
    with ScriptedApi(tmp_path) as api:
        api.put(make.node("node"))
        api.put(make.quota("team", max={"nvidia.com/gpumem": "8000"}))
        api.put(make.pod("a", {"nvidia.com/gpumem": "3000"}, quota="team", nodeName="ml-node"))
        page.goto(serve(f"--kubeconfig={api.kubeconfig}").http_url)
        expect(row(page, "(cluster)").locator(".cell")).to_have_text("3000 nvidia.com/gpumemno limit")
        expect(row(page, "team")).to_contain_text("runtime 3000 max 8000")


def test_a_waiting_gang_is_one_row_and_its_name_stays_text(serve, page):
    server = serve(*EXAMPLE)
    gang = scheduler_pb2.Gang(name=MARKUP, size=6)
    members = [pod(f"train-{number}", "vision", 2, gang=gang) for number in range(6)]
    apply(server, pod("old", "vision", 4, node_name="node"), *members)
    for each in members:
        server.scheduler.PreFilter(scheduler_pb2.PreFilterRequest(pod=each))
    page.goto(server.http_url)
    expect(row(page, "vision")).to_contain_text("1 gang waiting")
    expect(page.locator(".pod")).to_have_text([f"gang vision/{MARKUP}"] * 2)
    expect(page.locator("summary")).to_contain_text("6 pods")
    page.locator("summary").click()
    expect(page.locator("dl")).to_contain_text(
        f"vision/{MARKUP} has a minimum of 6 pods; 6 exist and none runs"
    )
    assert not page.locator("img").count()


def test_flavors_are_drawn_under_their_resource_where_a_group_names_or_uses_them(serve, page):
    server, gpu = serve(), "nvidia.com/gpu"
    flavors = [spec_pb2.Flavor(name=name, capacity={gpu: "8"}) for name in ("a100", "h100", "l4", "t4")]
    server.quotas.SetFlavors(quota_pb2.SetFlavorsRequest(flavors=flavors))
    for name, mins, maxes in (("llm", {f"{gpu}@h100": "6"}, {}), ("interns", {}, {f"{gpu}@h100": "2"})):
        spec = spec_pb2.QuotaSpec(name=name, min=mins, max={gpu: "32", **maxes}, namespaces=[name])
        server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec))
    apply(
        server,
        pod("train", "llm", 4, node_name="node", flavor="h100"),
        pod("tune", "llm", 5, node_name="node", flavor="a100"),
        pod("first", "interns", 2, node_name="node", flavor="h100"),
        pod("second", "interns", 1, flavor="h100"),
    )
    page.goto(server.http_url)
    expect(row(page, "(cluster)").locator(".flavor")).to_have_text(
        ["5 a100 capacity 8", "6 h100 capacity 8", "0 l4 capacity 8", "0 t4 capacity 8"]
    )
    expect(row(page, "llm").locator(".flavor")).to_have_text(["5 a100", "4 h100 min 6 can lend 2"])
    expect(row(page, "interns").locator(".flavor")).to_have_text(["2 h100 max 2 request 3"])
    page.locator("summary").click()
    expect(page.locator("dl")).to_contain_text("No h100 is free in its quota; a100, l4 and t4 are.")
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
