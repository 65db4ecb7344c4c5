"""Printing that needs no terminal. `terminal.py` has the rest, and is slower to import."""

import json


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, sort_keys=True))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
