"""Learning the default critic: a forecaster, then the value of a state given the forecast."""
