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
Context: TypeAlias = NDArray[np.float32]
"""All that a critic knows besides the state: a flat vector, stored with each decision."""
