from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedids.sidecar.admin.home_net import read_home_net


def read(home_net, **variables):
    variables["HOME_NET"] = home_net
    return read_home_net({f"vars.address-groups.{name}": text for name, text in variables.items()}.get)


@pytest.mark.parametrize(
    ("text", "networks", "too_wide"),
    [
        ("[192.0.2.0/24, 2001:db8::/32]", "192.0.2.0/24 2001:db8::/32", False),
        ("192.0.2.7/255.255.255.0", "192.0.2.0/24", False),
        ("[192.0.2.4-192.0.2.8]", "192.0.2.4/30 192.0.2.8/32", False),
        ("[$SITE,!$GUESTS]", "198.51.100.0/25 203.0.113.0/24", False),
        ("[$NOT_GUESTS, $SITE]", "198.51.100.0/25 203.0.113.0/24", False),
        ("[$SITE,![198.51.100.0/24,!$GUESTS]]", "198.51.100.128/25 203.0.113.0/24", False),
        ("!$NOT_GUESTS", "198.51.100.128/25", False),
        ("any", "", True),
        ("[ANY,!192.0.2.1]", "", True),
        ("$NOT_GUESTS", "", True),
        ("[0.0.0.0/1,128.0.0.0/1,2000::/3,192.0.2.0/24]", "192.0.2.0/24", True),
    ],
)
def test_each_form_gives_its_networks(text, networks, too_wide):
    home = read(
        text, SITE="[198.51.100.0/24,203.0.113.0/24]", GUESTS="198.51.100.128/25", NOT_GUESTS="!$GUESTS"
    )
    assert (" ".join(map(str, home.networks)), home.too_wide) == (networks, too_wide)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$HOME_NET", "itself"),
        ("$DMZ", "DMZ is not set"),
        ("lan", "not an address"),
        ("::1-10.0.0.1", "mixes"),
    ],
)
def test_an_unusable_one_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


subnets = st.builds(
    lambda n, bits: ip_network((f"192.0.2.{n}", bits), False), st.integers(0, 255), st.integers(24, 32)
)


@given(st.lists(subnets, min_size=1), st.lists(subnets))
def test_an_address_is_home_if_it_is_included_and_not_excluded(included, excluded):
    networks = read(f"[{','.join([*(f'!{n}' for n in excluded), *map(str, included)])}]").networks
    for address in (ip_address(f"192.0.2.{n}") for n in range(256)):
        home, wanted, unwanted = (
            any(address in n for n in group) for group in (networks, included, excluded)
        )
        assert home == (wanted and not unwanted)
