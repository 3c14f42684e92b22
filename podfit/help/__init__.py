"""The help of the component commands, stored, because their settings take half a second to import."""

from pathlib import Path

STORED = ("recommender", "updater", "admission", "run")


def path_of(command: str) -> Path:
    return Path(__file__).with_name(f"{command}.txt")
