"""The evaluators that Kubernetes has built in, one module for each."""
