"""Takes samples, watches for OOM kills, and writes statuses."""
