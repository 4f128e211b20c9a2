"""The rows that a federation trusts. The coordinator and every site make the same ones from its seed."""

from functools import lru_cache

from fedids.training.data.rows import Rows
from fedids.training.learning.state import Settings
from fedids.training.synthetic.samples import reference_rows

_generated = lru_cache(maxsize=1)(reference_rows)


def reference_set_for(settings: Settings) -> Rows:
    return _generated(settings.seed, settings.reference_rows)
