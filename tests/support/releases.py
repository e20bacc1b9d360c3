"""The oldest Keras that is supported has gaps and faults of its own."""

import keras
import pytest

from lrp._io.models.files import release


def newer_keras(reason):
    """3.15 is the first release after 3.10 that is tested, not always the first that would do."""
    return pytest.mark.skipif(release(keras.__version__) < (3, 15), reason=f"Keras 3.10 {reason}")
