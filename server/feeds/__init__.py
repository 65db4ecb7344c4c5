"""From the cluster cache into the engine."""
