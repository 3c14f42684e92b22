"""Moves running pods toward their recommendation."""
