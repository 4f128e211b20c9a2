"""A real `fedids run` process, and what it writes and serves."""

import json
import re
import signal
import subprocess
import time
import urllib.parse
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from support.programs import BIN


def wait_for(condition, what="the condition", seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Sidecar:
    """Keeps eve.json, alerts.json, state/ and fedids.toml in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.eve, self.alert_file = folder / "eve.json", folder / "alerts.json"
        self.state_dir, self.config = folder / "state", folder / "fedids.toml"
        self.process = None
        self._stderr = folder / "stderr.txt"
        self.configure()

    def configure(self, **settings):
        usual = {
            "eve": self.eve,
            "alerts": self.alert_file,
            "state_dir": self.state_dir,
            "metrics": "127.0.0.1:0",
        }
        lines = [f"{key} = {json.dumps(value, default=str)}\n" for key, value in (usual | settings).items()]
        self.config.write_text("".join(lines))

    def start(self, *options, **popen):
        with self._stderr.open("wb") as stderr:
            command = [BIN / "fedids", "run", "--config", self.config, *map(str, options)]
            self.process = subprocess.Popen(command, stderr=stderr, **popen)
        self.wait_to_say("Following")
        self._url = re.search(r"http://\S+", self.said)[0]
        url = urllib.parse.urlsplit(self._url)
        self.address = url.hostname, url.port
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def close(self):
        if self.process:
            self.stop(signal.SIGKILL)

    @property
    def said(self):
        return self._stderr.read_text()

    def wait_to_say(self, text, times=1):
        wait_for(lambda: self.said.count(text) >= times or self.process.poll() is not None, repr(text))
        assert text in self.said, self.said

    def page(self):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            self._url, timeout=30
        ) as reply:
            return reply.read().decode()

    def samples(self, name):
        families = text_string_to_metric_families(self.page())
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        samples = [sample for sample in self.samples(name) if labels.items() <= sample.labels.items()]
        assert samples, f"no metric {name} {labels}"
        return sum(sample.value for sample in samples)

    def wait_for_flows(self, count):
        wait_for(lambda: self.metric("fedids_flows_total") >= count, f"{count} flows")
        assert self.metric("fedids_flows_total") == count

    def records(self):
        """From the alert file and its rotated copies."""
        paths = sorted(self.folder.glob("alerts.json*"), reverse=True)
        return [json.loads(line) for path in paths for line in path.read_bytes().split(b"\n")[:-1]]

    def alerts(self):
        """The first record of each incident."""
        return [record for record in self.records() if not record["fedids"]["update"]]

    def wait_for_alerts(self, count):
        wait_for(lambda: len(self.alerts()) >= count, f"{count} alerts")
        return self.alerts()
