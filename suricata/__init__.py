"""The rules and yaml that make Suricata alert on the hosts that fedids lists."""
