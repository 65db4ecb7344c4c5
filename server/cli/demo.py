"""`fairweir demo`."""


def demo() -> None:
    """Start a server on an example tree, and watch two teams borrow and be refused."""
    from server.cli.demo_story import run

    run()
