"""The aggregated API, through which users ask with their own Kubernetes credentials."""
