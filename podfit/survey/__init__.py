"""Looks at VPAs as the running components do, with read permissions only."""
