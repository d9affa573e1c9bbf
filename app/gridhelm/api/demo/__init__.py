"""The bundled demo: its registry, and a simulated EMS for its sites."""
