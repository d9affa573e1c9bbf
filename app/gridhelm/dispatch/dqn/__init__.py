"""MIP-DQN when serving: a ReLU critic Q(s, a), maximised under the formulation. See docs/mip-dqn.md."""
