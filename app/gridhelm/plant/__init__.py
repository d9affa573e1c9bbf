"""The site, its state, a decision, and the physics that join them."""
