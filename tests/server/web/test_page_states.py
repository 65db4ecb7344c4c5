"""What the page says of pods that do not run, of evictions and of a server in trouble, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from server.rpc.generated import quota_pb2, scheduler_pb2
from tests.support.page import EXAMPLE, apply, pod, row
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Refuse, Reply
from tests.support.waiting import wait_until


@pytest.fixture
def make():
    return SandboxObjects("ml")


@pytest.fixture
def api(tmp_path, make):
    with ScriptedApi(tmp_path) as scripted:
        scripted.put(make.node("node"))
        yield scripted


@pytest.mark.parametrize("flags", [(), ("--gates",)], ids=["extender", "gates"])
def test_a_closed_row_has_the_real_cause_and_a_gated_pod_is_found(serve, page, api, make, flags):
    make.gates = bool(flags)
    api.put(make.quota("ml", max={"cpu": "200"}))
    api.put(make.node("small", {"cpu": "1"}))
    api.put(make.pod("running", {"cpu": "99"}, nodeName="ml-node"))
    api.put(make.pod("picky", {"cpu": "9"}, nodeSelector={"zone": "moon"}))
    api.put(make.pod("wide", {"cpu": "2"}))
    api.put(make.pod("gated", schedulingGates=[{"name": "example.com/data"}]))
    page.goto(serve(f"--kubeconfig={api.kubeconfig}", *flags).wait_ready().http_url)
    rows = page.locator("#waiting summary")
    causes = ["picky.*no node accepts it", "wide.*no node has room", "gated.*scheduling gates"]
    expect(rows).to_have_text([re.compile(each) for each in causes])
    expect(page.locator("#totals")).to_have_text("1 group · 1 pod running · 2 waiting · 1 not queued")
    page.get_by_role("searchbox").fill("gated")
    expect(rows).to_have_text([re.compile(causes[2])])


def test_a_held_pod_an_odd_search_and_a_long_resource_name(serve, page):
    server, long = serve(*EXAMPLE), "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"
    spec = {"name": "devices", "max": {long: "8", "cpu": "8", "memory": "8Gi"}}
    server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec))
    apply(server, pod("runs", "vision", 1, node_name="node"))
    assert server.scheduler.Reserve(
        scheduler_pb2.ReserveRequest(pod=pod("held-İİ", "vision", 1))
    ).decision.fits
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(server.http_url)
    expect(page.locator("#totals")).to_contain_text("1 pod running · 1 starting · 0 waiting")
    amount = page.locator(".amount", has_text=long).last
    assert amount.evaluate(
        "it => it.scrollWidth <= it.clientWidth && it.clientWidth <= it.parentNode.clientWidth"
    )
    search = page.get_by_role("searchbox")
    search.fill("İİ")
    expect(page.locator("#waiting")).to_contain_text(re.compile("vision/held.*has passed quota"))
    search.fill("İ" * 120)
    expect(page.locator("#waiting")).to_have_text("No waiting pod matches.")
    expect(page.get_by_role("status")).to_be_empty()


def test_a_standby_says_so_and_shows_the_tree_with_its_invalid_groups(serve, page, api, make):
    lease = {"spec": {"holderIdentity": "other_1", "leaseDurationSeconds": 60, "renewTime": "1"}}
    path = "/apis/coordination.k8s.io/v1/namespaces/system/leases/scheduler"
    api.always(path, "list", Reply(json.dumps(lease).encode()))
    api.put(make.group("sound", max={"cpu": "4"}))
    api.put(make.group("mistyped", min={"cpu": "14"}, max={"cpu": "4"}))
    api.put(make.group("hen", parent="egg"))
    api.put(make.group("egg", parent="hen"))
    page.goto(serve(f"--kubeconfig={api.kubeconfig}", "--lease=system/scheduler").wait_ready().http_url)
    expect(page.get_by_role("status")).to_contain_text(re.compile("Standby.*on the active one"))
    expect(row(page, "sound")).to_contain_text("max 4")
    page.get_by_label("Which groups to show").select_option("invalid")
    expect(page.locator(".name")).to_have_text(["(cluster)", "egg", "hen", "mistyped"])
    expect(row(page, "hen").locator(".problem")).to_contain_text(re.compile("Invalid.*cycle"))
    expect(row(page, "mistyped").locator(".problem")).to_contain_text(re.compile("Invalid.*min.*max"))


def test_a_real_eviction_and_a_failed_one_are_told_apart(serve, page, api, make):
    for team in ("a", "b"):
        api.put(make.quota(team, max={"cpu": "1"}))
        api.put(make.pod(f"{team}-old", quota=team, nodeName="ml-node"))
        api.put(make.pod(f"{team}-urgent", quota=team, priority=9))
    api.always("/api/v1/namespaces/ml/pods/b-old/eviction", "POST", Refuse(429))
    server = serve(f"--kubeconfig={api.kubeconfig}", "--reclaim=on", "--reclaim-after=0s")
    wait_until(lambda: server.logged("evicted") and server.logged("could not evict"), "both evictions")
    page.goto(server.http_url)
    made, failed = (page.locator("#evictions li", has_text=name).first for name in ("ml/a-old", "ml/b-old"))
    expect(made.locator(".tag.warn")).to_have_text("evicted")
    expect(made).to_contain_text("It has the lower priority. ml/a-urgent needs cpu.")
    expect(failed.locator(".tag.bad")).to_have_text("failed")
    expect(page.get_by_role("status")).to_be_empty()
    failed.get_by_role("link").click()
    expect(page.locator("details[open]")).to_contain_text(re.compile("ml/b-old.*bound to node ml-node"))
