"""The HTML report, in real Chromium."""

import pytest

from server.simulator.figures import compare
from server.simulator.policy import Policy
from server.simulator.replay import replay
from server.simulator.report import render_report
from tests.support.browser import browser  # noqa: F401
from tests.support.simulated import GPU, group, job, node, scenario

MARKUP = "<img src=x onerror=alert(1)></title><b>&amp;"


@pytest.fixture
def opened(browser, tmp_path):  # noqa: F811
    def open_report(case, width=1200, trace="trace.csv"):
        outcomes = [replay(case, policy, 30) for policy in Policy]
        path = tmp_path / "report.html"
        path.write_text(render_report(case, outcomes, compare(case, outcomes, 30), trace), encoding="utf-8")
        page, requests, messages = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())
        assert (requests, messages) == ([path.as_uri()], [])
        return page

    return open_report


def test_the_plots_and_tables_show_what_happened(opened):
    jobs = [*[job("a", "a", 0, 100, 2)] * 2, job("b", "b", 10, 50, 2)]
    page = opened(scenario([group("a", 2, 4), group("b", 2, 4)], 4, jobs))
    assert "one pool and no nodes" in page.inner_text("header")
    assert page.locator(".share b").all_inner_texts() == ["75.0%", "100.0%", "80.0%"]
    assert page.locator("#groups tbody").last.locator(".reclaim td").all_inner_texts()[1:] == (
        ["25 s", "25 s", "50 s", "50 s", "1"]
    )

    def drawn(policy, second, gpus):
        plot = page.get_by_role("img", name=f"Use of {GPU} over time, {policy}")
        return plot.evaluate(
            """(svg, [x, y]) => {
                svg.scrollIntoView();
                const box = svg.getBoundingClientRect();
                const found = document.elementFromPoint(box.left + x * box.width, box.bottom - y * box.height);
                return found === svg ? "idle" : found.textContent;
            }""",
            [second / 100, gpus / 4],
        )

    assert [drawn("fixed", second, 3) for second in (5, 30, 70)] == ["idle", "b", "idle"]
    assert [drawn("reclaim", second, 3) for second in (35, 45, 95)] == ["lost to eviction", "b", "a"]
    assert drawn("reclaim", 45, 1) == "a"


def test_nodes_add_the_cost_of_fragmentation_to_each_card_and_the_totals(opened):
    jobs = [*[job("five", "a", 0, 3600, 5)] * 2, job("four", "a", 0, 60, 4)]
    page = opened(scenario([group("a", 10, 16), node("m"), node("n")], None, jobs, on_nodes=True), width=360)
    header = page.inner_text("header")
    assert "on 2 nodes" in header and "places jobs on nodes" in header and "one pool" not in header
    assert page.locator(".fragmentation b").all_inner_texts() == ["0", "4 h", "4 h"]
    row = page.locator("#totals tr", has_text=f"Idle by fragmentation, {GPU}")
    assert row.locator("td").all_inner_texts() == ["0", "4 h", "4 h"]
    assert "no single node had" in page.inner_text("#totals")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_stay_text(opened):
    page = opened(scenario([group("a", 1, 1)], 1, [job(MARKUP, "a", 0, 0, 2)]), trace=MARKUP)
    assert page.inner_text("h1") == page.inner_text("#never-fixed li b") == MARKUP
    assert page.title().startswith(MARKUP)
    assert page.locator("img").count() == 0


def test_many_groups_with_long_names_fit_a_phone_and_a_desk(opened):
    names = [f"{'x' * 60}{number}" for number in range(156)]
    jobs = [job("j", name, 0, 500 * number) for number, name in enumerate(names) for _ in range(2)]
    page = opened(scenario([group(name, 1, 2) for name in names], 312, jobs))
    assert page.locator("#groups tbody:visible").count() == 8
    assert names[-1] in page.locator("#groups tbody").first.inner_text()
    page.get_by_text("148 more groups").click()
    assert page.locator("#groups tbody:visible").count() == 156
    for width in (360, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(
            "[...document.querySelectorAll('html, .scroll')].every(e => e.scrollWidth <= e.clientWidth)"
        )
