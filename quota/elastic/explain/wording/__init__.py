"""From findings to sentences."""

from quota.elastic.explain.wording.lines import details, headline

__all__ = ["details", "headline"]
