"""The serving half of gridhelm: plant, dispatch, registry, storage, API and command line."""
