"""Links, the browser's history and the keyboard, in Chromium."""

import re

from playwright.sync_api import expect

from server.rpc.generated import quota_pb2
from tests.support.page import EXAMPLE, apply, expect_focus_in_view, pod, poll, row


def add_teams(server, count):
    for number in range(count):
        spec = {"name": f"team-{number}", "parent": "research", "max": {"cpu": "1"}}
        server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec))


def test_the_address_holds_the_view_and_back_undoes_each_step(serve, page):
    server = serve(*EXAMPLE)
    add_teams(server, 60)
    apply(server, pod("huge", "vision", 99))
    names, pager, title = page.locator(".name"), page.locator("#pager"), page.locator("#group-title")
    page.goto(f"{server.http_url}/?utm_source=chat")
    page.get_by_role("button", name="Groups in research").click()
    page.get_by_role("button", name="Next").click()
    page.get_by_role("link", name="team-9", exact=True).click()
    expect(title).to_have_text("research › team-9")  # noqa: RUF001
    page.locator("#waiting summary").click()
    expect(page.locator("#waiting dl")).to_be_visible()

    page.reload()
    expect(pager).to_contain_text("Rows 51")
    expect(title).to_contain_text("team-9")
    expect(page.locator("#waiting dl")).to_contain_text("Remedy")
    links = [
        page.get_by_role("link", name=name, exact=True).get_attribute("href")
        for name in ("team-9", "vision/huge")
    ]

    page.go_back()
    expect(page.locator("#waiting dl")).to_be_hidden()
    page.go_back()
    expect(title).to_be_hidden()
    page.go_back()
    expect(pager).to_contain_text("Rows 1")
    page.get_by_role("searchbox").fill("team-5")
    expect(names).to_have_count(13)
    page.get_by_role("searchbox").fill("team-59")
    expect(names).to_have_count(3)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_be_empty()
    page.go_back()
    expect(names).to_have_text(["(cluster)", "research", "serving"])

    page.goto(f"{server.http_url}/{links[0]}")
    expect(page.locator("#group")).to_contain_text(re.compile("team-9.*max 1", re.DOTALL))
    page.goto(f"{server.http_url}/{links[1]}")
    expect_focus_in_view(page, page.locator("details[open] summary", has_text="vision/huge"))
    page.goto(f"{server.http_url}/?group=gone&pod=vision/gone")
    expect(page.locator("#group")).to_contain_text("There is no such group.")
    expect(page.locator("#waiting")).to_contain_text("Pod vision/gone has ended")
    page.goto(f"{server.http_url}/?offset=x")
    expect(page.get_by_role("status")).to_contain_text(re.compile("Bad address.*offset"))
    page.get_by_role("link", name="Start again").click()
    expect(names).to_have_count(3)


def test_the_focus_follows_the_keyboard_and_is_never_under_a_banner(serve, page):
    server = serve(*EXAMPLE, "--shadow", "--reclaim=on")
    add_teams(server, 60)
    apply(server, *(pod(f"job-{number}", "vision", 2, priority=-number) for number in range(8)))
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(f"{server.http_url}/?expanded=true")
    page.get_by_role("button", name="Next").press("Enter")
    expect(page.locator("#pager")).to_contain_text("Rows 51")
    expect_focus_in_view(page, page.locator("#tree a").first)

    page.get_by_role("link", name="serving").focus()
    for _ in range(10):
        page.keyboard.press("Shift+Tab")
        expect_focus_in_view(page, page.locator(":focus"))
    link = page.locator("#tree").get_by_role("link", name=page.locator(":focus").inner_text(), exact=True)
    page.keyboard.press("Enter")
    expect_focus_in_view(page, page.locator("#group-title"))
    page.keyboard.press("Escape")
    expect_focus_in_view(page, link)

    rows = page.locator("#waiting summary")
    page.get_by_role("button", name="Show more").press("Enter")
    expect_focus_in_view(page, rows.filter(has_text="job-5"))
    apply(server, pod("job-5", "vision", 2, priority=9))
    poll(page)
    expect(rows.first).to_contain_text("job-5")
    expect(rows.first).to_be_focused()
    server.quotas.DeletePod(quota_pb2.DeletePodRequest(uid="job-5"))
    poll(page)
    expect(rows.filter(has_text="job-0")).to_be_focused()
    page.keyboard.press("Space")
    expect(page.locator("#waiting dl")).to_be_visible()
    page.keyboard.press("Space")
    expect(page.locator("#waiting dl")).to_be_hidden()

    expect(row(page, "vision")).to_contain_text("request 14")
    assert not page.locator("[title]").count(), "a title is shown only to a mouse"


def test_borrowers_and_lenders_are_first_asked_of_a_device(serve, page):
    server = serve(*EXAMPLE)
    apply(server, pod("train", "vision", 12, node_name="node"), pod("talk", "speech", 6))
    found, resource = page.locator(".row:not(.context) .name"), page.get_by_label("Of which resource")
    page.goto(server.http_url)
    expect(row(page, "vision")).to_contain_text("over runtime")
    page.get_by_label("Which groups to show").select_option("borrows")
    expect(found).to_have_text(["vision"])
    page.get_by_label("Which groups to show").select_option("lends")
    expect(found).to_have_text(["serving"])
    expect(resource).to_have_value("nvidia.com/gpu")
    resource.select_option("cpu")
    expect(found).to_have_text(["research", "speech", "vision", "serving"])
    page.reload()
    expect(resource).to_have_value("cpu")
