"""Records a cluster's jobs in the simulator's format."""
