"""From a history to a recommendation. No I/O."""
