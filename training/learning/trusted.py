"""The rows that a federation trusts. The coordinator and every site make the same ones from its seed."""

from functools import lru_cache

from fedids.training.generator.lessons import trusted_rows
from fedids.training.learning.state import Settings
from fedids.training.rows import Rows

_generated = lru_cache(maxsize=1)(trusted_rows)


def trusted_for(settings: Settings) -> Rows:
    return _generated(settings.seed, settings.trusted_rows)
