"""The output of a classifier."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Predictions(NamedTuple):
    """A post in an unsupported language is unscored: its probabilities are 0 and its class index is -1."""

    probabilities: NDArray[np.float32]  # shape (posts, classes)
    class_indices: NDArray[np.int8]  # shape (posts,)
