"""The offline half of gridhelm: history, learners, backtests and reports."""
