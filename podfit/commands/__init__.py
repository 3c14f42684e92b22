"""The command line. A command imports its work only when it runs, so that help and completion are quick."""
