"""Whether Suricata's flow timeouts do harm, and whether fedids knows which addresses are the site's."""

from collections.abc import Iterator
from ipaddress import ip_network

import numpy as np

from fedids.sidecar.admin import timeouts
from fedids.sidecar.admin.findings import Finding
from fedids.sidecar.admin.home_net import read_home_net
from fedids.sidecar.admin.suricata_config import Lookup
from fedids.sidecar.eve import addresses
from fedids.sidecar.eve.flows import Flows
from fedids.sidecar.eve.home import Home

RESTORE_TIMEOUTS = (
    "Run `fedids setup --install`, and restart Suricata (if it is inline, see docs/install.md first)."
)
_SET_HOME = "Name your own networks as `home` in fedids.toml, and reload fedids."
_ON_THE_LINK = addresses.Ranges(map(ip_network, ("169.254.0.0/16", "fe80::/10", "0.0.0.0/32", "::/128")))
_FEWEST_FLOWS = 20
_LEAST_SHARE = 0.1


def check_timeouts(setting: Lookup, inline: bool) -> Finding:
    short = timeouts.shorter_than_stock(setting)
    if not short:
        return Finding("ok", "timeouts", "none is shorter than Suricata's stock ones")
    if timeouts.opted_in(setting) and not inline:
        return Finding("ok", "timeouts", "short, as chosen for this passive sensor")
    harm = "drops late replies and stalled transfers" if inline else "misses alerts on late replies"
    text = f"shorter than stock ({timeouts.describe(short)}), so Suricata {harm}"
    if any(seconds == timeouts.TIMEOUTS[key].short for key, seconds in short.items()):
        return Finding(
            "FAIL", "timeouts", text, f"{RESTORE_TIMEOUTS} If they stay, they are in your own yaml."
        )
    return Finding(
        "warn", "timeouts", text, "Unless you mean it, raise them under flow-timeouts in your yaml."
    )


def check_home_net(setting: Lookup) -> Iterator[Finding]:
    """For a configuration that sets no `home`."""
    try:
        home_net = read_home_net(setting)
    except ValueError as error:
        yield Finding("warn", "HOME_NET", f"`home` is not set, and HOME_NET is unusable: {error}", _SET_HOME)
        return
    private = Home()
    if home_net.too_wide:
        text = "it is `any`, or nearly, so only private addresses and this host's count as inside"
        yield Finding("warn", "HOME_NET", text, _SET_HOME)
    elif public := [network for network in home_net.networks if str(network[0]) not in private]:
        text = f"it has {public[0]}, but `home` is not set, so an attack from there is not urgent"
        yield Finding("warn", "HOME_NET", text, "fedids setup --install && systemctl reload fedids")


def check_coverage(flows: Flows, home: Home) -> Iterator[Finding]:
    flows = flows[~_ON_THE_LINK.hold(flows["src"])]  # Every network has such chatter.
    if len(flows) < _FEWEST_FLOWS:
        return
    share = float(np.mean(home.holds(flows["src"]) | home.holds(flows["dest"])))
    text = f"{share:.0%} of the recent flows have an end inside"
    if share >= _LEAST_SHARE:
        yield Finding("ok", "home", text)
        return
    hosts, counts = np.unique(np.concatenate([flows["src"], flows["dest"]]), axis=0, return_counts=True)
    fix = f"{_SET_HOME} The busiest address is {addresses.text(hosts[counts.argmax()])}. Check HOME_NET too."
    yield Finding("warn", "home", f"only {text}, so your own hosts are taken for outsiders", fix)
