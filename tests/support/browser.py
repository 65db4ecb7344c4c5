"""Real Chromium for tests: `from tests.support.browser import browser`, then `browser.new_page()`."""

import asyncio
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_CHROMIUM = pytest.StashKey()


@pytest.fixture
def browser(pytestconfig):
    """Playwright's synchronous `Browser`, for tests that are not async. Their pages are closed for them."""
    if _CHROMIUM not in pytestconfig.stash:
        pytestconfig.stash[_CHROMIUM] = _Chromium(_program())
        pytestconfig.add_cleanup(pytestconfig.stash[_CHROMIUM].stop)
    with pytestconfig.stash[_CHROMIUM] as running:
        yield running
        for context in running.contexts:
            context.close()


def _program():
    if found := next(filter(None, map(shutil.which, PROGRAMS)), None):
        return found
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    return give_up(f"none of {', '.join(PROGRAMS)} is on PATH")


class _Chromium:
    """Started once a process. Playwright marks its event loop as the thread's running one, which would stop
    any other from starting, so the mark is there only inside a `with` block."""

    def __init__(self, program):
        self._playwright = sync_playwright().start()
        self._loop = asyncio.get_running_loop()
        try:
            self._browser = self._playwright.chromium.launch(executable_path=program, args=FLAGS)
        except BaseException:
            self._playwright.stop()
            raise
        finally:
            asyncio._set_running_loop(None)

    def __enter__(self):
        asyncio._set_running_loop(self._loop)
        return self._browser

    def __exit__(self, *_):
        asyncio._set_running_loop(None)

    def stop(self):
        with self as running:
            running.close()
            self._playwright.stop()
