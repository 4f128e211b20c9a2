"""A coordinator, with its real key, that asks a site for what NVFlare offers and fedids does not.

usage: meddling_coordinator.py FOLDER SITE
"""

import json
import sys
import time
from pathlib import Path

from nvflare.fuel.f3.cellnet.defs import CellChannel, MessageHeaderKey
from nvflare.private.admin_defs import Message
from nvflare.private.defs import SysCommandTopic, TrainingTopic, new_cell_message

from fedids.training.federation import internals, roster
from fedids.training.federation.server import serving

REQUESTS = {
    SysCommandTopic.SHELL: "pwd",
    SysCommandTopic.SYS_INFO: "",
    SysCommandTopic.CONFIGURE_SITE_LOG: "INFO",
    TrainingTopic.DEPLOY: b"a job",
    TrainingTopic.START_JOB: "",
}

internals.Cell.guard = lambda *_: None
folder, site = Path(sys.argv[1]), sys.argv[2]
outcomes = {}
with serving(folder, roster.load(folder).port, lambda: {site}) as server:
    while not server.is_connected(site):
        time.sleep(0.1)
    cell = server._engine.get_cell()
    for topic, body in REQUESTS.items():
        request = new_cell_message({}, Message(topic, body))
        reply = cell.send_request(
            channel=CellChannel.CLIENT_MAIN, topic="admin", target=site, request=request, timeout=300
        )
        outcomes[topic] = reply.get_header(MessageHeaderKey.ERROR)
    outcomes["still answers"] = server.ask(site, b"not a message", 300) is not None
print(json.dumps(outcomes))
