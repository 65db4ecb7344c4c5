"""What the page's tests in a browser share."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from server.rpc.generated import quota_pb2, scheduler_pb2

EXAMPLE = ("-f", Path(__file__).parents[2] / "examples/quotas.yaml", "--capacity=cpu=128,nvidia.com/gpu=16")
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser):
    """It fails the test on any error in a script, and on anything that the security policy had to stop."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Failed to load" in line.text or errors.append(line.text))
    yield page
    assert not errors


def pod(name, group, gpus, **fields):
    return scheduler_pb2.Pod(
        uid=name, namespace=group, name=name, requests={"nvidia.com/gpu": str(gpus)}, **fields
    )


def apply(server, *pods):
    for each in pods:
        server.quotas.ApplyPod(quota_pb2.ApplyPodRequest(pod=each))


def row(page, name):
    return page.locator(".row").filter(has=page.locator(".name").get_by_text(name, exact=True))


def poll(page):
    """Have the page ask again now, as it does when its tab comes back, and not in two seconds."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def expect_focus_in_view(page, element):
    """It has the focus, and is in the window with nothing on top of it."""
    expect(element).to_be_focused()
    assert element.evaluate("""it => {
        const box = it.getClientRects()[0];
        return it.contains(document.elementFromPoint(box.x + 2, box.y + 2));
    }""")
