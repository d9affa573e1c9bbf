"""The one error for input that a user can mend. The kinds raise it too, so it is defined beside them."""

from gridhelm.assets.errors import FieldError, InputError, suggestion

__all__ = ["FieldError", "InputError", "suggestion"]
