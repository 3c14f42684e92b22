"""Names for the objects that the recommender creates."""

import hashlib
from typing import Final

LONGEST_NAME: Final = 253


def hashed_name(name: str, identity: str) -> str:
    """`name`, cut short if need be, and made unique by a hash of `identity`."""
    digest = hashlib.sha256(identity.encode()).hexdigest()[:10]
    return f"{name[: LONGEST_NAME - len(digest) - 1].rstrip('.-')}-{digest}"
