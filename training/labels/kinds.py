"""The words that an administrator labels with, and the classes that they stand for."""

from fedids.sidecar.base.headings import plain
from fedids.sidecar.model.classes import CLASS_INDEX, CLASSES

# Flows under this mark count in the windows of their neighbours, but are not trained on.
LEFT_OUT = -1

# One word for each thing that an alert can say.
KINDS = {
    "clean": CLASS_INDEX["normal"],
    "port-scan": CLASS_INDEX["portsweep"],
    "host-sweep": CLASS_INDEX["ipsweep"],
    "web-scan": CLASS_INDEX["web_scan"],
    "spam-run": CLASS_INDEX["spam"],
    "password-guessing": CLASS_INDEX["guess_passwd"],
    "syn-flood": CLASS_INDEX["neptune"],
    "udp-flood": CLASS_INDEX["udp_flood"],
    "icmp-flood": CLASS_INDEX["smurf"],
    "reflected-flood": CLASS_INDEX["reflection"],
    "connection-flood": CLASS_INDEX["http_flood"],
    "slow-http-attack": CLASS_INDEX["slow_http"],
    "suspicious-remote-access": CLASS_INDEX["warezmaster"],
    "suspicious-login-session": CLASS_INDEX["buffer_overflow"],
    "unsure": LEFT_OUT,
}

_SYNONYMS = {
    "ordinary-traffic": "clean",
    "benign": "clean",
    "probe": "port-scan",
    "dos": "connection-flood",
    "r2l": "password-guessing",
    "u2r": "suspicious-login-session",
}


_CLASS_OF = (
    {plain(name): index for name, index in CLASS_INDEX.items()}
    | {word: KINDS[kind] for word, kind in _SYNONYMS.items()}
    | KINDS
)


def parse_kind(word: str) -> int:
    """The class, or LEFT_OUT, for a kind, a family or a class's own name. Raises ValueError."""
    if not is_kind(word):
        raise ValueError(f"'{word}' is not a label; use one of {', '.join(KINDS)}")
    return _CLASS_OF[plain(word)]


def kind_name(index: int) -> str:
    if index == LEFT_OUT:
        return "unsure"
    name = plain(CLASSES[index].label)
    return _SYNONYMS.get(name, name)


def is_kind(word: str) -> bool:
    return plain(word) in _CLASS_OF
