"""From the bytes of a Suricata log to columns of flows."""
