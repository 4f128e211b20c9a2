"""The link to a running Suricata: its socket, datasets and configuration."""
