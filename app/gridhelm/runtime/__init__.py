"""The way of a request, from reading to commit. It knows no HTTP."""
