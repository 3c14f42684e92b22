"""Names by which the commands find the components' objects in a cluster."""

from typing import Final

ELECTIONS: Final = {"recommender": "vpa-recommender-lease", "updater": "vpa-updater"}
"""The default Lease of each component. They are upstream's, so that ours exclude its replicas."""

CLUSTER_SETTINGS: Final = "podfit-cluster-settings"
"""The ConfigMap, in podfit's own namespace, whose annotations every VPA inherits."""

DRY_RUN_SUFFIX: Final = "-dry-run"
