"""The type that annotations give an array of numbers."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
