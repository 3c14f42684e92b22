"""What the commands for people share: kubectl's flags, connection, output and completion."""
