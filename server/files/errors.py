"""The error that every reader raises, and the wording that keeps it to one clear line."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

_KEPT_AT_EACH_END = 300


class InputError(Exception):
    """A file cannot be used. The message is one line for the user: where, what, and how to mend it."""

    def __init__(self, message: str) -> None:
        super().__init__(one_line(message))


def one_line(text: str) -> str:
    """Users' text, made short and safe for a terminal or a log."""
    if len(text) > 2 * _KEPT_AT_EACH_END + len("..."):
        text = f"{text[:_KEPT_AT_EACH_END]}...{text[-_KEPT_AT_EACH_END:]}"
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is a slip for: another letter case, or a letter or two wrong or swapped."""
    word = word.lower()
    alike = {choice.lower(): choice for choice in choices if abs(len(choice) - len(word)) <= 2}
    for lower, choice in alike.items():
        swapped = sorted(lower) == sorted(word)
        if swapped or (
            len(lower) == len(word) and sum(a != b for a, b in zip(lower, word, strict=True)) == 1
        ):
            return choice
    close = difflib.get_close_matches(word, alike, n=1, cutoff=0.8)
    return alike[close[0]] if close else None
