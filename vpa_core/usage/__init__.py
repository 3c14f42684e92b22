"""What running containers use, as their kubelets or the metrics API report it."""
