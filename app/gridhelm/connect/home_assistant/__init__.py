"""The adapter for Home Assistant."""
