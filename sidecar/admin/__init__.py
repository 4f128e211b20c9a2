"""Installing beside Suricata, and checking an installation."""
