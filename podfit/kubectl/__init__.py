"""What the commands for a cluster share: the connection, the selection of VPAs and the output."""
