"""The settings of one workload: what its VPA says, over what the flags say. No I/O."""
