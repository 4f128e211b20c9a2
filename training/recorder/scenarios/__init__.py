"""Every scenario, by name. Each file holds one topic: its servers, and then its entries."""

from fedids.training.recorder.scenarios import (
    databases,
    directories,
    file_sharing,
    floods,
    mail,
    scans,
    ssh,
    telnet,
    web,
    web_logins,
)

_TOPICS = (ssh, web_logins, file_sharing, mail, databases, directories, telnet, web, scans, floods)

SCENARIOS = {each.name: each for topic in _TOPICS for each in topic.SCENARIOS}
