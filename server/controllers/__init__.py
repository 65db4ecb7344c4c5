"""What keeps the engine true to the cluster, and acts on the cluster for it."""
