"""What must be the same at every party, or an honest site's updates would look like poison."""

import zlib
from functools import cache
from importlib.metadata import version

from fedids.sidecar.model.session import Model
from fedids.training.learning.fine_tuning import fine_tuning
from fedids.training.learning.network import Architecture
from fedids.training.synthetic.samples import reference_rows


@cache
def compatibility_hash() -> str:
    """The bundled model stands for the features and classes, and a sample of rows for their generator."""
    facts = fine_tuning(Architecture()), Model().id, reference_rows(0, 200).labels.tolist()
    return f"{version('fedids')}-{zlib.crc32(repr(facts).encode()):08x}"
