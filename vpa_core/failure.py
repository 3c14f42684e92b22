"""The error that ends a command."""


class Fatal(Exception):
    """Printed as one line, with no traceback, so its message says what to do."""


def first_of(error: BaseException) -> BaseException:
    """The first error in a group, however deeply task groups have nested it."""
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
