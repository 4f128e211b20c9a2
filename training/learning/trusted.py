"""The rows that a federation trusts. The coordinator and every site make the same ones from its seed."""

from functools import lru_cache

from fedids.training.generator.lessons import trusted_rows
from fedids.training.rows import Rows

_ROWS = 4000


@lru_cache(maxsize=1)
def trusted_for(seed: int) -> Rows:
    return trusted_rows(seed, _ROWS)
