"""What must be the same at every party, or an honest site's updates would look like poison."""

import zlib
from functools import cache
from importlib.metadata import version

from fedids.sidecar.detection.model import Model
from fedids.training.generator.lessons import trusted_rows
from fedids.training.learning.continuing import continuing
from fedids.training.learning.network import Architecture


@cache
def edition() -> str:
    """The bundled model stands for the features and classes, and a sample of rows for their generator."""
    facts = continuing(Architecture()), Model().id, trusted_rows(0, 200).labels.tolist()
    return f"{version('fedids')}-{zlib.crc32(repr(facts).encode()):08x}"
