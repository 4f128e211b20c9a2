"""From the bytes of a Suricata log, whole or live, to batches of records."""
