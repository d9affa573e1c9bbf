"""Demand charges valued by a stochastic dynamic program, where a long history describes the site."""
