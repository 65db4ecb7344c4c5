"""The `fairweir` command. Each subcommand has a module, which `commands.py` imports only when it is run."""
