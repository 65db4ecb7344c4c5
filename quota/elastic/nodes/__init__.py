"""The nodes, which of them accept a pod, and whether there is room on them."""
