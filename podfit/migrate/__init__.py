"""`podfit migrate`: moves VPAs from evictions to in-place resizes, and back."""
