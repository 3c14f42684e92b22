"""Conditions, Events, logs and metrics: what the updater tells people."""
