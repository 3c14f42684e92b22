"""`podfit demo`: the real components on a sandbox, narrated."""
