"""Why the service turns a call down, in its own terms. An adapter puts them into its protocol's."""

from gridhelm.errors import InputError


class UnavailableError(Exception):
    """It cannot be done now, and is worth trying again."""


class ConflictError(InputError):
    """The call is well formed, but at odds with what is stored."""
