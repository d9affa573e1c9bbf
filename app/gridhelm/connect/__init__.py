"""`gridhelm connect`: the loop between a site's sensors, the HTTP API and its equipment."""
