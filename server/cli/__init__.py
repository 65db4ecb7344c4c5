"""The `fairweir` command, a module for each subcommand. Slow imports wait until their command runs."""
