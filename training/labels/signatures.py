"""What Suricata's signature alerts say about flows, by the site's editable map."""

import re
from array import array
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.base.headings import Column, Layout, plain
from fedids.sidecar.base.sheet import Cells, Sheet
from fedids.sidecar.eve.batch import Batch
from fedids.sidecar.eve.flows import Flows
from fedids.sidecar.model.classes import NORMAL
from fedids.sidecar.outputs.alert_record import OWN_SIGNATURES
from fedids.training.data.sample import Indices
from fedids.training.labels.kinds import LEFT_OUT, is_kind, parse_kind

MAP_FILE = "signatures.csv"
SHIPPED_MAP = Path(__file__).with_name(MAP_FILE)
MAX_ALERTS = 20_000_000

# Below LEFT_OUT, which is below every attack: where a flow has several alerts, the highest counts.
SILENT = -2

_ENGINE_EVENTS = range(2_200_000, 2_300_000)
_INFORMATIONAL = re.compile(r"SURICATA |(ET|ETPRO|GPL) (\w+_)?INFO ")


class Alert(msgspec.Struct, gc=False):
    """What an `alert` record says of the signature that fired."""

    signature_id: int = 0
    signature: str = ""
    category: str = ""


class Rule(NamedTuple):
    kind: int
    signature: range | str
    category: str

    @classmethod
    def parse(cls, cells: Cells, _line: int) -> Self:
        word, signature, category = (cells.get(name, "") for name in ("label", "signature", "category"))
        kind = SILENT if plain(word) == "ignore" else parse_kind(word)
        if kind == NORMAL:
            raise ValueError("an alert cannot show that a flow is clean; use 'ignore'")
        if not signature and not category:
            raise ValueError("give a signature or a category; * stands for all")
        return cls(kind, _ids(signature) or _pattern(signature), _pattern(category))

    def matches(self, signature_id: int, message: str, category: str) -> bool:
        if not fnmatchcase(category.casefold(), self.category):
            return False
        if isinstance(self.signature, range):
            return signature_id in self.signature
        return fnmatchcase(message.casefold(), self.signature)


def _ids(text: str) -> range | None:
    if found := re.fullmatch(r"([0-9]{1,10})(?:[.,]00?)?(?: ?[-\u2013] ?([0-9]{1,10}))?", text):
        if ids := range(int(found[1]), int(found[2] or found[1]) + 1):
            return ids
        raise ValueError(f"the range '{text}' ends before it begins")
    if re.fullmatch(r"\d[\d\s.,:'\u2019eE+-]*", text):
        raise ValueError(f"'{text}' is not a signature id; write it in plain digits, as in 2001219")
    return None


def _pattern(text: str) -> str:
    # Messages often have brackets, as in "[Abuse.ch]", which fnmatch would take for a set.
    return " ".join(text.casefold().replace("[", "[[]").split()) or "*"


def read_map(path: Path) -> list[Rule]:
    return [rule for _, _, rule in Sheet(path, _LAYOUT, Rule.parse).rows]


def _has_label(cells: list[str]) -> bool:
    return any(is_kind(cell) or plain(cell) == "ignore" for cell in cells)


_LAYOUT = Layout(
    (Column("label", ("kind", "class")), Column("signature", ("sid", "signature-id")), Column("category")),
    _has_label,
    required=("label",),
)


class Alerts:
    """Give it every alert with `note`; then `kinds` tells what they say of each flow."""

    def __init__(self, rules: list[Rule]) -> None:
        self._rules = rules
        self._meaning = lru_cache(1 << 16)(self._look_up)
        self._flow_ids, self._kinds = array("Q"), array("b")
        self._by_flow: tuple[np.ndarray, np.ndarray] | None = None

    def noting(self, batches: Iterable[Batch]) -> Iterator[Flows]:
        """The flows of `read_logs`, which hands on every alert before the first of them."""
        for batch in batches:
            for event in batch.records.get("alert", ()):
                self.note(event.flow_id, event.alert)
            yield batch.flows

    def note(self, flow_id: int, alert: Alert) -> None:
        kind = self._meaning(alert.signature_id, alert.signature[:500], alert.category[:500])
        if kind == SILENT or not 0 < flow_id < 2**64:
            return
        if len(self._kinds) >= MAX_ALERTS:
            raise InputError(
                f"the logs have more than the limit of {MAX_ALERTS:,} signature alerts; "
                f"name fewer logs, or 'ignore' the noisiest signatures in {MAP_FILE}"
            )
        self._flow_ids.append(flow_id)
        self._kinds.append(kind)
        self._by_flow = None

    def kinds(self, flows: Flows) -> Indices:
        """For each flow an attack's class, LEFT_OUT or SILENT."""
        if not self._kinds:
            return np.full(len(flows), SILENT)
        if self._by_flow is None:
            flow_ids, kinds = np.array(self._flow_ids), np.array(self._kinds)
            order = np.lexsort((kinds, flow_ids))
            self._by_flow = flow_ids[order], kinds[order]
        flow_ids, kinds = self._by_flow
        last = flow_ids.searchsorted(flows["flow_id"], side="right") - 1
        return np.where(flow_ids[last] == flows["flow_id"], kinds[last], SILENT).astype(np.int64)

    def _look_up(self, signature_id: int, message: str, category: str) -> int:
        if signature_id in OWN_SIGNATURES:
            return LEFT_OUT  # As a label, it would teach the model its own mistakes.
        if signature_id in _ENGINE_EVENTS or _INFORMATIONAL.match(message):
            return SILENT
        if category == "Not Suspicious Traffic":
            return SILENT
        return next((r.kind for r in self._rules if r.matches(signature_id, message, category)), LEFT_OUT)
