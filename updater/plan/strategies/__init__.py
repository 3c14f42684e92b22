"""Strategies propose what to do with a pod, the best option first. They change nothing."""
