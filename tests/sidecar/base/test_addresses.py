import pytest

from fedids.sidecar.base.addresses import parse_address, parse_network


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" 10.0.0.5 ", "10.0.0.5/32"),
        ("10.0.8.0/255.255.255.0", "10.0.8.0/24"),
        ("FE80::1%eth0", "fe80::1/128"),
        ("fe80::%eth0/64", "fe80::/64"),
        ("::ffff:10.0.0.0/120", "10.0.0.0/24"),
    ],
)
def test_a_network_as_people_type_it(typed, meant):
    assert str(parse_network(typed)) == meant


@pytest.mark.parametrize("typed", ["10.0.0.0/24", "10.0.0.5/24", "10.0.0.256", "", "host", "10.0.0.0%/24"])
def test_an_address_is_one_host(typed):
    with pytest.raises(ValueError, match="not an IP address"):
        parse_address(typed)
