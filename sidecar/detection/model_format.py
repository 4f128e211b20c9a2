"""The model file: one ONNX graph, with everything else that the sidecar needs in its metadata.

The graph takes `features` (rows x 122, unscaled) and, if the metadata lists context columns,
`context` (rows x that many). It gives `probabilities` (rows x classes).
"""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from fedids.sidecar.detection.classes import FAMILIES, KDD_CLASSES, FlowClass
from fedids.sidecar.features.context import CONTEXT
from fedids.sidecar.features.schema import VECTOR

FORMAT = 1
METADATA_KEY = "fedids"
FEATURES_INPUT, CONTEXT_INPUT, OUTPUT = "features", "context", "probabilities"


class Thresholds(msgspec.Struct, frozen=True):
    # A flow is flagged when the probability that it is an attack reaches this.
    flow: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.9
    # An incident opens when one party's recent flagged probabilities add up to this.
    incident: Annotated[float, msgspec.Meta(gt=0, le=1000)] = 10.0


class ModelInfo(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    classes: tuple[FlowClass, ...]
    features: tuple[str, ...] = VECTOR
    context: tuple[str, ...] = ()
    thresholds: Thresholds = Thresholds()
    provenance: dict[str, Any] = {}


class _Version(msgspec.Struct):
    format: int


def read_info(metadata: Mapping[str, str]) -> ModelInfo:
    """The description in a model's metadata. Raises ValueError if this fedids cannot use the model."""
    if METADATA_KEY not in metadata:
        raise ValueError("it has no fedids metadata; use a model that fedids-train exported")
    try:
        version = msgspec.json.decode(metadata[METADATA_KEY], type=_Version).format
        if version > FORMAT:
            raise ValueError(
                f"its format {version} is newer than this fedids reads ({FORMAT}); upgrade fedids"
            )
        info = msgspec.json.decode(metadata[METADATA_KEY], type=ModelInfo)
    except msgspec.DecodeError as error:
        raise ValueError(f"its metadata is damaged: {error}") from error
    if info.features != VECTOR:
        raise ValueError("it was trained on other features than the 122 that this fedids builds")
    if info.context not in ((), CONTEXT):
        raise ValueError("it was trained on other context features than this fedids builds")
    if [c.name for c in info.classes[: len(KDD_CLASSES)]] != [c.name for c in KDD_CLASSES]:
        raise ValueError("its classes do not begin with NSL-KDD's 23 in their fixed order")
    if unknown := {c.family for c in info.classes} - set(FAMILIES):
        raise ValueError(f"it has classes in unknown families: {', '.join(sorted(unknown))}")
    return info
