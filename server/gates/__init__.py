"""Gate mode: pods wait behind a scheduling gate, and are released when they are admitted."""
