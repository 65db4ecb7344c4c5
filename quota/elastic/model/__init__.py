"""The plain data that everything else is written in: specs, pods, nodes, workloads and decisions."""
