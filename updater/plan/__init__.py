"""What to do with each pod, and why: pure functions of a snapshot, the policy and the time."""
