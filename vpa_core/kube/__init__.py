"""Talking to the API server: transport, caches, queues, leases and events."""
