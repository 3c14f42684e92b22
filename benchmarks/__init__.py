"""What podfit costs and how fast it reacts. `make bench` runs them all; docs/performance.md explains."""
