"""`podfit doctor`: checks a cluster and the install on it."""
