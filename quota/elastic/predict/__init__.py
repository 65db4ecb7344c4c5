"""What would happen if specs changed, or if more pods came."""
