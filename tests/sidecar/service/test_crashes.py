"""A real service against a seeded mix of writes, rotations, stops and kills.

The model is a list of short scans, each by its own host. Each must raise exactly one alert, and the saved
state must in the end have counted each flow of each scan exactly once.
"""

import random
import signal
import time

import numpy as np
import onnx.parser
import pytest

from fedids.sidecar.detect.detector import Settings
from fedids.sidecar.features.schema import VECTOR
from fedids.sidecar.model.classes import CLASS_INDEX, CLASSES
from fedids.sidecar.model.metadata import METADATA_KEY, ModelInfo, info_text
from fedids.sidecar.model.session import Model
from fedids.sidecar.service import checkpoint
from support import records
from support.rotating import RotatingLog

PORTS = 120


class World:
    def __init__(self, sidecar, seed):
        self.sidecar, self.random = sidecar, random.Random(seed)
        self.log = RotatingLog(sidecar.eve)
        self.alerts = RotatingLog(sidecar.alert_file)
        self.unwritten, self.scans = b"", 0
        self.running = False

    def write(self, held_back=0):
        self.scans += 1
        start, host = self.scans * 12, self.scans
        scan = records.scan(start, src=f"10.1.0.{host}", dest=f"10.2.0.{host}", ports=PORTS)
        text = self.unwritten + records.lines(scan)
        self.log.write(text[: len(text) - held_back])
        self.unwritten = text[len(text) - held_back :]

    def write_part(self):
        self.write(held_back=self.random.randrange(1, 30_000))

    def rename(self):
        self.log.rename()
        self.write()
        self.log.hang_up()

    def copytruncate(self):
        self.log.copytruncate()

    def copytruncate_and_compress(self):
        self.log.copytruncate()
        self.log.compress()

    def next_dated_name(self):
        self.write()
        self.log.hang_up()
        self.log = RotatingLog(self.sidecar.folder / f"eve-{self.scans}.json")

    def rotate_alerts(self):
        self.alerts.rename()

    def stop(self, how=signal.SIGTERM):
        if self.running:
            assert self.sidecar.stop(how) == (0 if how == signal.SIGTERM else -how)
        self.running = False

    def kill(self):
        self.stop(signal.SIGKILL)

    def kill_while_saving(self):
        self.start()
        self.write()
        deadline = time.monotonic() + 3
        while not (self.sidecar.state_dir / "outbox.json").exists() and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(self.random.uniform(0, 0.02))
        self.kill()

    def start(self):
        if not self.running:
            self.sidecar.start()
        self.running = True

    def wander(self, steps):
        moves = [self.write, self.write_part, self.write_part, self.rename, self.copytruncate]
        moves += [self.copytruncate_and_compress, self.next_dated_name, self.rotate_alerts]
        moves += [self.stop, self.kill, self.kill_while_saving, self.start, self.start, self.start]
        deck = moves * (steps // len(moves))
        for move in self.random.sample(deck, len(deck)):
            move()
            time.sleep(self.random.choice([0, 0, 0.05, 0.3]) * self.running)


@pytest.fixture
def flag_everything(tmp_path):
    """A model that calls every flow a scan, so an incident counts exactly the flows that were scored."""
    bias = np.zeros(len(CLASSES), np.float32)
    bias[CLASS_INDEX["portsweep"]] = 20
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        everything (float[n, {len(VECTOR)}] features) => (float[n, {len(CLASSES)}] probabilities) {{
            logits = Gemm(features, weights, bias)
            probabilities = Softmax(logits)
        }}""")
    arrays = {"weights": np.zeros((len(VECTOR), len(CLASSES)), np.float32), "bias": bias}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in arrays.items())
    info = info_text(ModelInfo(name="everything", classes=CLASSES))
    model.metadata_props.add(key=METADATA_KEY, value=info)
    onnx.save(model, tmp_path / "everything.onnx")
    return tmp_path / "everything.onnx"


@pytest.mark.parametrize("seed", [1, 2])
def test_every_flow_is_scored_once_and_no_alert_appears_twice(sidecar, flag_everything, seed):
    sidecar.configure(eve=sidecar.folder / "eve*.json", model=flag_everything)
    world = World(sidecar, seed)
    world.start()
    world.wander(42)
    world.write()
    world.start()
    sidecar.wait_for_alerts(world.scans)
    world.write()  # Once this scan is reported, the one before it has been read to its end.
    sidecar.wait_for_alerts(world.scans)
    world.stop()

    hosts = [f"10.1.0.{host}" for host in range(1, world.scans + 1)]
    assert sorted(alert["src_ip"] for alert in sidecar.alerts()) == sorted(hosts)
    reports = [(report["fedids"]["id"], report["fedids"]["update"]) for report in sidecar.records()]
    assert len(set(reports)) == len(reports)
    _, pipeline = checkpoint.load(sidecar.state_dir, Settings(Model(flag_everything)))
    assert {one.src_ip: one.flows for one in pipeline.open_incidents()} == dict.fromkeys(hosts, PORTS)
