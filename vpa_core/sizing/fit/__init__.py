"""Fits a desired size to LimitRanges, quotas, nodes and the QoS class."""
