"""Pure decisions about a review: what to deny, warn about and patch."""
