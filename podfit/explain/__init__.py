"""`podfit explain`: how a target came about, and what happens next to each pod."""
