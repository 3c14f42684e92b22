"""Generators and tools for contributors. Tests may import them, but they import no tests."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
