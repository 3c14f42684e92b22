"""Names by which the commands find the components' objects in a cluster."""

from typing import Final

ELECTIONS: Final = {"recommender": "vpa-recommender-lease", "updater": "vpa-updater"}
"""The default Lease of each component. They are upstream's, so that ours exclude its replicas."""

DRY_RUN_SUFFIX: Final = "-dry-run"
