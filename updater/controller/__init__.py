"""Watches the cluster, takes snapshots, and carries out plans."""
