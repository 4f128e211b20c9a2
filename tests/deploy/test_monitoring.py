"""The shipped Prometheus files and dashboard, against a real Prometheus, service and coordinator."""

import contextlib
import json
import re
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from fedids.sidecar.admin.install import DEPLOY
from support import records
from support.federation import Federation, free_port
from support.lab import running
from support.programs import need
from support.sidecar import Sidecar, wait_for

pytestmark = pytest.mark.live

RULES = DEPLOY / "prometheus" / "fedids-rules.yml"
DASHBOARD = json.loads((DEPLOY / "grafana" / "fedids.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
VARIABLES = {"$__rate_interval": "5m", "$__range": "1h", "$sensor": ".+"}


def promtool(*arguments, **options):
    done = subprocess.run([need("promtool"), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    """The shipped configuration, with only its ports and intervals changed."""

    def __init__(self, stack, folder, sensor, coordinator):
        self.address = f"127.0.0.1:{free_port()}"
        config = (DEPLOY / "prometheus" / "prometheus.yml").read_text().replace("15s", "1s")
        config = config.replace("127.0.0.1:9464", sensor).replace("127.0.0.1:9465", coordinator)
        (folder / "prometheus.yml").write_text(config.replace(RULES.name, str(RULES)))
        command = [need("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        stack.enter_context(running([*command, f"--web.listen-address={self.address}"], cwd=folder))
        wait_for(self._is_scraping)

    def query(self, expression):
        """The series that have a number."""
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as reply:
            return [series for series in json.load(reply)["data"]["result"] if series["value"][1] != "NaN"]

    def _is_scraping(self):
        with contextlib.suppress(OSError):
            return len(self.query("up == 1")) == 2


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    with contextlib.closing(Sidecar(tmp_path_factory.mktemp("sensor"))) as sidecar:
        sidecar.configure(socket=sidecar.folder / "socket", from_start=True)
        yield sidecar.start()


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("federation")) as federation:
        federation.add_site("lab")
        federation.serve()
        federation.join("lab")
        federation.order("train", "--rounds", 2, "--no-wait")
        federation.wait_for(lambda: federation.progress.round == 2, "two rounds")
        yield federation


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, sidecar, federation):
    sensor, coordinator = (re.search(r"http://([^/]+)", text)[1] for text in (sidecar.said, federation.url))
    with contextlib.ExitStack() as stack:
        prometheus = Prometheus(stack, tmp_path_factory.mktemp("prometheus"), sensor, coordinator)
        sidecar.eve.write_bytes(records.lines(records.browsing() + records.scan(start=60)))
        wait_for(lambda: prometheus.query("increase(fedids_incidents_total[5m]) > 0"))
        yield prometheus


def test_the_rules_pass_their_own_tests():
    promtool("check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    promtool("test", "rules", Path(__file__).with_name("rules_test.yml"))


def test_promtool_accepts_both_metrics_pages(prometheus, sidecar, federation):
    promtool("check", "metrics", input=sidecar.page())
    promtool("check", "metrics", input=federation.fetch("metrics"))


def test_every_dashboard_query_returns_data(prometheus):
    assert QUERIES and [query for query in QUERIES if not prometheus.query(query)] == []
    sensors = next(variable for variable in DASHBOARD["templating"]["list"] if variable["name"] == "sensor")
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", sensors["query"]).groups()
    assert [label in series["metric"] for series in prometheus.query(selector)] == [True]


def test_the_rules_name_real_metrics_and_a_scan_fires_one(prometheus):
    names = set(re.findall(r"\b(?:fedids|process)_\w+", RULES.read_text()))
    assert names and [name for name in names if not prometheus.query(name)] == []
    firing = wait_for(lambda: prometheus.query('ALERTS{alertstate="firing"}'))
    assert {(one["metric"]["alertname"], one["metric"].get("family")) for one in firing} == {
        ("FedidsIncident", "probe")
    }
