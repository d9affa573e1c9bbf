"""What each policy would have cost over a period of a site's history. See docs/backtest.md."""
