"""The tree of groups, how capacity is divided over it, and whether a charge fits a group's limits."""
