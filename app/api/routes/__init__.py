"""One router for each kind of resource. `app.api.factory` mounts them."""
