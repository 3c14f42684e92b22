"""`podfit pause` and `podfit resume`."""
