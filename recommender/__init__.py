"""Usage in, recommendations out."""
