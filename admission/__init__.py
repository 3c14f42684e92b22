"""The webhook: sizes and boosts new pods, validates VPAs."""
