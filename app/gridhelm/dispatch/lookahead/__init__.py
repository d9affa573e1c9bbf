"""What the formulation looks ahead into: stages, scenarios, and the past days that they are drawn from."""
