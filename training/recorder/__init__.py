"""Recording real clients, servers and attack tools as Suricata logs them."""
