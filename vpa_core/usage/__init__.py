"""What running containers use, as the metrics API reports it."""
