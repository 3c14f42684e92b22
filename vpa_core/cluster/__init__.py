"""The shared caches, and the answers they give: who owns a pod, which VPA sizes it, what bounds it."""
