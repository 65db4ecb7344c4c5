"""What `--http-listen` serves: the page, metrics and probes."""
