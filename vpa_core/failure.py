"""The error that ends a command."""


class Fatal(Exception):
    """Printed as one line, with no traceback, so its message says what to do."""
