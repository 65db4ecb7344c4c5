"""For work that is tried again and again."""

import logging

log = logging.getLogger(__name__)


class FailureLog:
    """Logs a failure as `event`, unless the try before failed in the same way."""

    def __init__(self, event: str) -> None:
        self._event, self._last = event, ""

    def failed(self, error: Exception) -> None:
        if self._last != str(error):
            log.warning(self._event, extra={"fields": {"error": str(error)}})
        self._last = str(error)

    def succeeded(self) -> None:
        self._last = ""
