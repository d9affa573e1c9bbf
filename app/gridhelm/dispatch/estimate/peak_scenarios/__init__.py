"""Demand charges valued in scenarios played with hindsight, which take in all that is known of today."""
