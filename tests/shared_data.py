"""Public reference data, which lives beside the checkout and is not part of it."""

import pytest

from workbench.inputs import SHARED_DATA

needs_shared_data = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the reference data in ../shared/data is absent"
)
