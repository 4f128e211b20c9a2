"""Everything that runs on the firewall. It imports nothing from `fedids.training`."""
