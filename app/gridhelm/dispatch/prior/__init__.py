"""The critic before training: a stochastic dynamic program that prices the risk of a peak or a shortage."""
