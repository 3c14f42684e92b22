"""The usage history of a container, and its stored form. No I/O."""
