"""Names for the array types that dispatch passes around."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Inputs: TypeAlias = Mapping[str, ArrayLike]
"""Values for a model's mutable parameters, by the parameter's name."""
Weights: TypeAlias = Mapping[str, NDArray[Any]]
Context: TypeAlias = Mapping[str, NDArray[Any]]
"""All that a critic knows besides the state, by name. It is stored with each decision."""
Notes: TypeAlias = Mapping[str, list[float]]
"""What the kinds of asset hand from one call to the next, by names of their choice."""
