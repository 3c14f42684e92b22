"""The adaptive algorithm: a forecast for each container, and a few well-timed resizes a day.

Everything here is pure, so that `podfit backtest` replays the very code that runs in the cluster.
"""
