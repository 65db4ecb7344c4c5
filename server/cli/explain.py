"""`fairweir explain`."""


def explain() -> None:
    raise NotImplementedError
