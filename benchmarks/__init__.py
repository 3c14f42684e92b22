"""What podfit costs and how fast it reacts. `make bench` runs them all: see docs/reference/performance.md."""
