"""The default critic: a convex value of the state after the decision."""
