"""MIP-DQN when training: an actor and twin critics that learn from replayed experience."""
