"""What the recommender, the updater and the webhook share."""
