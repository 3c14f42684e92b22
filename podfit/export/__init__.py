"""`podfit export`: the targets as kustomize patches."""
