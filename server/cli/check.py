"""`fairweir check`."""


def check() -> None:
    raise NotImplementedError
