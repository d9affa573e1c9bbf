"""Learning the forecaster: from generated sites for day one, then from a site's own history."""
