"""The first estimate of what a decision leaves behind is worth. It needs a forecast, and no training."""
