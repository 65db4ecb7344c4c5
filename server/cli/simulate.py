"""`fairweir simulate`."""


def simulate() -> None:
    raise NotImplementedError
