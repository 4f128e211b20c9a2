"""The context columns and classes of format 1, which stored them by position. Nothing here ever changes."""

_CONTEXT = """
    present packets_sent packets_received bytes_sent bytes_received duration failed one_way bare reply
    low_port high_port from_high_port login_service discovery_service login_refused new_target
    target_flows_1s target_flows_1m target_flows_1h target_failed_1h target_login_refused_1h
    alike_flows_4h alike_share_4h alike_wobble_4h pair_flows_10m pair_new_ports_10m pair_new_failed_10m
    pair_new_high_10m sweep_new_hosts_1m sweep_flows_4h sweep_new_hosts_4h sweep_new_failed_4h
    sweep_size_spread_4h source_flows_10m source_new_targets_10m source_new_hosts_10m source_failed_10m
    dest_flows_10s dest_new_sources_10s dest_failed_10s dest_flows_10m dest_new_sources_10m
    dest_new_targets_10m dest_failed_10m dest_replies_10m dest_size_spread_10m
"""
_CLASSES = """
    normal back buffer_overflow ftp_write guess_passwd imap ipsweep land loadmodule multihop neptune nmap
    perl phf pod portsweep rootkit satan smurf spy teardrop warezclient warezmaster udp_flood reflection
    slow_http http_flood
"""

CONTEXT_1, CLASSES_1 = tuple(_CONTEXT.split()), tuple(_CLASSES.split())
