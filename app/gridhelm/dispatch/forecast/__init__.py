"""The one forecast of load, PV and prices, with its scenarios."""
