"""Turns DRA devices into ordinary resources, in pods' requests and nodes' allocatable, before the engine sees them."""
