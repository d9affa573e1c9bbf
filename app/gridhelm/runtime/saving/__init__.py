"""The saving: the inverter's own rule, played on the readings that a site has sent, against what was paid."""
