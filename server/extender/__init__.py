"""The kube-scheduler extender: its HTTP verbs, answered in this process or through the gRPC service."""
