"""The way to the API server, and a slim copy of the cluster that is kept current by list and watch."""
