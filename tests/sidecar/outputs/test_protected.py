import json
import sys

import pytest

from support.lab import ATTACKER, ATTACKER6, SERVER, SERVER6

ASK = """
import json, pathlib, sys
from fedids.sidecar.outputs.protected import is_protected, protected_networks
networks = protected_networks([pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[1] + ".absent")])
print(json.dumps([address for address in sys.argv[2:] if is_protected(address, networks)]))
"""


@pytest.mark.live
def test_own_addresses_gateways_and_resolvers_are_protected(lab):
    lab.ip("inside", "route add default via 192.0.2.1")
    lab.ip("inside", "route add default via 2001:db8::1")
    lab.ip("inside", "route add 198.51.100.0/24 table 7 nexthop via 192.0.2.2 nexthop via 192.0.2.3")
    lab.ip("inside", "route add 203.0.113.0/24 via inet6 2001:db8::2")
    lab.ip("inside", "route add local default dev lo table 100")
    resolvers = lab.folder / "resolv.conf"
    resolvers.write_text(
        f"\ufeffnameserver 192.0.2.53\r\n#nameserver {ATTACKER}\nnameserver\tfe80::53%eth0 # x\n"
    )
    needed = [SERVER, SERVER6, "192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1", "2001:db8::2"]
    needed += ["192.0.2.53", "fe80::53", "127.0.0.9", "0.0.0.0", "fe80::66", "169.254.7.7"]
    others = [ATTACKER, ATTACKER6, "198.51.100.7"]
    answer = lab.run("inside", sys.executable, "-c", ASK, resolvers, *needed, *others)
    assert json.loads(answer.stdout) == needed
