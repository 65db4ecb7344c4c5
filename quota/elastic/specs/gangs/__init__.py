"""From what Kubernetes objects say, to a pod's `Gang`."""
