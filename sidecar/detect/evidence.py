"""A tally in the words and fields that an administrator reads."""

from fedids.sidecar.base.text import counted
from fedids.sidecar.detect.incident import Incident
from fedids.sidecar.detect.tally import MOST_PEERS, Tally
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import PORT_PROTOCOLS, PROTOCOL_NAMES, SECOND

_NEARLY_ALL = 0.8
_FEWEST_PROVEN = 5


def describe(tally: Tally, *, id: str, update: int, family: str, summary: bool, model: str) -> Incident:
    flow, share = tally.main_peer()
    src, dest = addresses.text(flow["src"]), addresses.text(flow["dest"])
    proto = PROTOCOL_NAMES.get(int(flow["proto"]), str(flow["proto"]))
    many_sources = summary or (tally.peer_field == "src" and share < _NEARLY_ALL)
    ports = f"{proto} port {flow['dest_port']}" if tally.ports == 1 else counted(tally.ports, "port")
    what = ports if flow["proto"] in PORT_PROTOCOLS else proto
    return Incident(
        id=id,
        update=update,
        family=family,
        label=max(sorted(tally.labels), key=tally.labels.__getitem__),
        confidence=round(tally.score / tally.flows, 3),
        flows=tally.flows,
        first=tally.first / SECOND,
        last=tally.last / SECOND,
        src_ip=src,
        dest_ip=dest,
        src_port=int(flow["src_port"]),
        dest_port=int(flow["dest_port"]),
        proto=proto,
        flow_id=int(flow["flow_id"]),
        many_sources=many_sources,
        summary=summary,
        proven_source=not many_sources and tally.proven >= max(_FEWEST_PROVEN, _NEARLY_ALL * tally.flows),
        proven_last=tally.proven_last / SECOND,
        evidence=_storm(tally) if summary else _sentence(tally, family, what, dest, many_sources),
        model=model,
    )


def _sentence(tally: Tally, family: str, what: str, dest: str, many_sources: bool) -> str:
    where = _peers(tally, "host") if tally.peer_field == "dest" and tally.peers > 1 else dest
    text = f"{what} on {where}"
    if family != "probe" or (tally.ports == 1 and tally.peers == 1):
        text = f"{counted(tally.flows, 'flow')} to {text}"
    if many_sources:
        text += f" from {_peers(tally, 'source')}"
    facts = [f"{text} in {_duration(tally)}"]
    for count, word in [(tally.refused, "refused"), (tally.unanswered, "unanswered")]:
        if count >= tally.flows / 10:
            facts.append(f"{100 * count // tally.flows}% {word}")
    if tally.failed_logins:
        facts.append(counted(tally.failed_logins, "refused login"))
    if tally.bytes_sent >= 1e6:
        facts.append(f"{tally.bytes_sent / 1e6:,.0f} MB sent")
    return ", ".join(facts) + ("; the source shown is only a sample" if many_sources else "")


def _storm(tally: Tally) -> str:
    role = "source" if tally.peer_field == "src" else "victim"
    first = ", ".join(addresses.text(flow[tally.peer_field]) for flow in tally.sample_records())
    return (
        f"Too many incidents to report one by one: {_peers(tally, f'more {role}')} with "
        f"{counted(tally.flows, 'flow')} in {_duration(tally)}, beginning with {first}"
    )


def _peers(tally: Tally, noun: str) -> str:
    return counted(tally.peers, noun) if tally.peers <= MOST_PEERS else f"over {counted(MOST_PEERS, noun)}"


def _duration(tally: Tally) -> str:
    seconds = (tally.last - tally.first) / SECOND
    if seconds < 1:
        return "under 1 s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
