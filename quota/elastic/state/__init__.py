"""All that the engine knows: groups, pods, nodes and reservations."""
