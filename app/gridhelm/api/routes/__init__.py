"""One router for each kind of resource. `gridhelm.api.factory` mounts them."""
