import numpy as np
import pandas as pd
import pytest

import lrp
from lrp._io.samples.frames import as_arrays
from lrp._io.samples.spec import Spec


def test_a_category_column_holds_what_its_categories_are():
    frame = pd.DataFrame({"stage": pd.Categorical([3, None]), "smokes": pd.Categorical([True, False]), "ill": True})
    np.testing.assert_array_equal(as_arrays(frame, [Spec("", (3,), "float32")])[0], [[3, 1, 1], [np.nan, 0, 1]])
    by_column = as_arrays(frame, [Spec("smokes", (), "float32"), Spec("stage", (), "float32")])[0]
    np.testing.assert_array_equal(list(by_column.values()), [[1, 0], [3, np.nan]])
    with pytest.raises(lrp.Error, match="hold none: ward"):
        as_arrays(frame.assign(ward=pd.Categorical(["east", "west"])), [Spec("", (4,), "float32")])
