"""From a state to a checked decision: context, critic, formulation and solver."""
