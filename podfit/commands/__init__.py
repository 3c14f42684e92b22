"""The command line. Each module declares one command, and imports its work only when it runs."""
