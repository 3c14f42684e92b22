"""`podfit status`: requests, targets, usage and state, one row a container."""
