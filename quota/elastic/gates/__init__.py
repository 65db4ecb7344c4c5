"""Gate mode: the second consumer of the admission pass, for a scheduler that asks nothing."""
