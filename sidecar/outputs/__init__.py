"""Where incidents go: the alert file, the journal and Suricata's datasets."""
