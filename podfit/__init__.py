"""The podfit command."""
