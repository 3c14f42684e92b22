"""Policy, pod and limits in; resources out. No I/O."""
