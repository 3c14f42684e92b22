"""`podfit backtest`: what each algorithm would have requested, given past usage."""
