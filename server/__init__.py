"""All of fairweir that touches the world.

This package is the inside of the `fairweir` command. Nothing in it is a Python interface: the command line,
the gRPC services and the HTTP routes are. To use the rules from Python, import `quota`.
"""
