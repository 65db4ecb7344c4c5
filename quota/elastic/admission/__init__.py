"""Whether one workload may start now, by its quota, the reservations ahead of it and the room on nodes."""
