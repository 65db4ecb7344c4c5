"""From Kubernetes objects to specs, and what is wrong or doubtful in them."""
