"""What is wrong now, by part. Each fault is said once when it begins and once when it ends."""

import logging

log = logging.getLogger(__name__)


_RECOVERED = {
    "log": "The log can be read now",
    "alerts": "The alert file can be written again",
    "state": "The state can be saved again",
    "model": "",
    "config": "",
}


class Faults:
    def __init__(self) -> None:
        self.current = dict.fromkeys(_RECOVERED, "")

    def set(self, part: str, problem: str) -> None:
        """An empty problem means that the part works."""
        if problem != self.current[part] and (message := problem or _RECOVERED[part]):
            log.log(logging.ERROR if problem else logging.INFO, message)
        self.current[part] = problem

    def summary(self) -> str:
        return "; ".join(filter(None, self.current.values()))
