"""A new detector is one class and one line, even if it reads another type of record."""

from datetime import datetime

import numpy as np
import pytest

from fedids.sidecar.detect import pipeline
from fedids.sidecar.detect.allowlist import AllowList
from fedids.sidecar.detect.detector import FLAGGED, Scores, Settings
from fedids.sidecar.eve import addresses, events
from fedids.sidecar.eve.flows import SECOND
from fedids.sidecar.eve.logs import read_logs
from fedids.sidecar.features import context
from fedids.sidecar.features.decay import Window
from fedids.sidecar.model.classes import FlowClass
from fedids.sidecar.model.session import Model
from support import records


class Dns(events.Dns):
    rrname: str = ""


class LongNames:
    def __init__(self):
        self.record_types, self.seen = {"dns": Dns}, np.zeros(1, int)

    def score(self, batch, settings):
        queries = [event for event in batch.records.get("dns", ()) if len(event.dns.rrname) > 50]
        self.seen += len(queries)
        flagged = np.zeros(len(queries), FLAGGED)
        for flow, query in zip(flagged["flow"], queries, strict=True):
            flow["start"] = datetime.fromisoformat(query.timestamp).timestamp() * SECOND
            flow["src"], flow["dest"] = addresses.pack(query.src_ip), addresses.pack(query.dest_ip)
        flagged["score"] = 1
        yield Scores(flagged, [FlowClass("long_names", "probe", "long names")], 5, "long-names")

    def snapshot(self):
        return {"seen": self.seen}

    def restore(self, arrays):
        self.seen = arrays["seen"].copy()


@pytest.fixture
def eve(tmp_path):
    queries = [
        {
            "timestamp": records.eve_time(n),
            "event_type": "dns",
            "src_ip": f"10.0.0.{n % 3}",
            "dest_ip": "10.0.0.53",
        }
        | {"dns": {"rrname": "x" * (60 if n % 3 else 9)}}
        for n in range(30)
    ]
    (tmp_path / "eve.json").write_bytes(records.lines(queries + records.scan(40, ports=100)))
    return tmp_path / "eve.json"


def scanned(eve, **settings):
    running = pipeline.Pipeline(Settings(Model(), **settings))
    return running, running.scan(read_logs([eve], running.new_decoder()))[0]


def test_its_scores_become_incidents_beside_the_models(monkeypatch, eve):
    monkeypatch.setitem(pipeline.DETECTORS, "names", LongNames)
    _, found = scanned(eve, allow=AllowList.parse(["10.0.0.2"]))
    assert [(i.src_ip, i.label) for i in found] == [("10.0.0.1", "long names"), ("10.0.0.66", "port scan")]


def test_saved_windows_open_after_a_detector_and_a_sum_are_added(monkeypatch, eve):
    saved = scanned(eve)[0].save_windows()
    monkeypatch.setitem(pipeline.DETECTORS, "names", LongNames)
    size, windows = context.TABLES["source"]
    wider = {"10m": Window(windows["10m"].span, ("bare", *windows["10m"].columns))}
    monkeypatch.setitem(context.TABLES, "source", (size, wider))

    later = pipeline.Pipeline(Settings(Model()))
    later.restore_windows(saved)
    restored = later.save_windows()
    assert all(np.array_equal(restored[name], array) for name, array in saved.items())
    assert saved["flows/source.10m.failed"].any() and not restored["flows/source.10m.bare"].any()

    later.restore_windows(scanned(eve)[0].save_windows())
    assert later.save_windows()["names/seen"] == 20
