"""`fairweir what-if`."""


def what_if() -> None:
    raise NotImplementedError
