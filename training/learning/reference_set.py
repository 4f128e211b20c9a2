"""The reference set: generated rows that the coordinator and every site make alike from the seed."""

from functools import lru_cache

from fedids.training.data.rows import Rows
from fedids.training.learning.state import Settings
from fedids.training.synthetic.samples import reference_rows

_generated = lru_cache(maxsize=1)(reference_rows)


def reference_set_for(settings: Settings) -> Rows:
    return _generated(settings.seed, settings.reference_rows)
