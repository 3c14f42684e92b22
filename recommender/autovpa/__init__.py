"""Keeps a VPA for each workload that asks for one by label."""
