"""Whether Suricata's flow timeouts do harm, and whether fedids knows which addresses are the site's."""

from collections.abc import Iterator
from ipaddress import ip_network

import numpy as np

from fedids.sidecar.admin import timeouts
from fedids.sidecar.admin.findings import Finding
from fedids.sidecar.admin.home_net import not_in, read_home_net
from fedids.sidecar.admin.suricata_config import Lookup
from fedids.sidecar.base.addresses import Network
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


def check_home_net(setting: Lookup, configured: list[Network]) -> Iterator[Finding]:
    """`configured` is the setting `home`."""
    only_private = not not_in(Home(), configured)
    try:
        home_net = read_home_net(setting)
    except ValueError as error:
        if only_private:
            yield Finding("warn", "HOME_NET", f"it is unusable: {error}", _SET_HOME)
        return
    if home_net.too_wide and only_private:
        text = "it is `any`, or nearly, so only private addresses and this host's count as inside"
        yield Finding("warn", "HOME_NET", text, _SET_HOME)
    elif missing := not_in(Home(configured), home_net.networks):
        text = f"it has {missing[0]}, but `home` does not, so an attack from there is not urgent"
        yield Finding("warn", "HOME_NET", text, _SET_HOME)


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
