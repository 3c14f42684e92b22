"""`podfit restore` and `podfit pre-uninstall`, which change pods with no help from the updater."""
