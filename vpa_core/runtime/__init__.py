"""Flags, logs, probes, start-up and shutdown."""
