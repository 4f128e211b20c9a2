"""A new output is one class and one line. And what the running service writes as an attack goes on."""

import subprocess
import sys

from support import records
from support.sidecar import wait_for

WITH_AN_OUTPUT = """
import sys
from fedids.sidecar import cli
from fedids.sidecar.outputs.output import Output
from fedids.sidecar.service.outputs import OUTPUTS

class Printer(Output):
    def report(self, incidents):
        for incident in incidents:
            print(incident.src_ip, incident.severity, flush=True)

OUTPUTS.append(lambda config, policy: Printer())
sys.exit(cli.main())
"""


def test_a_registered_output_is_told_of_incidents(sidecar):
    sidecar.eve.write_bytes(records.lines(records.scan(src="198.51.100.7", ports=100)))
    options = "--config", sidecar.config, "--from-start", "--home", "198.51.100.0/24"
    with subprocess.Popen(
        [sys.executable, "-c", WITH_AN_OUTPUT, "run", *options], stdout=subprocess.PIPE
    ) as service:
        try:
            sidecar.wait_for_alerts(1)
        finally:
            service.terminate()
        assert service.stdout.read() == b"198.51.100.7 1\n"


def test_a_floods_final_figures_are_written_once_the_log_has_moved_on(sidecar, log):
    flood = records.syn_flood(count=5000)
    sidecar.start()
    log.write(records.lines(flood[:100]))
    (first,) = sidecar.wait_for_alerts(1)
    log.write(records.lines([*flood[100:], records.flow(900)]))
    wait_for(lambda: sidecar.records()[-1]["fedids"]["flows"] > 4950, "the final figures")
    assert sidecar.alerts() == [first] and len(sidecar.records()) == 2
