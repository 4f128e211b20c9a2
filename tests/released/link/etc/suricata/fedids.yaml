%YAML 1.1
---
# fedids' additions to suricata.yaml. Include this file at the end of that one.
#
# Every key is dotted. A dotted key changes that one value, whereas a plain `rule-files:` or
# `flow-timeouts:` here would replace your whole section.

unix-command.enabled: yes

# These alert on the hosts that fedids lists. They declare their own datasets.
rule-files.fedids: /etc/suricata/fedids.rules

# These drop the packets of the hosts that fedids blocks. See `block` in fedids.toml.
#rule-files.fedids-block: /etc/suricata/fedids-block.rules

# Suricata logs a flow only once it has timed out, so these decide how soon a scan is seen.
# Established flows keep your timeouts: inline, Suricata would drop a connection that it forgot.
flow-timeouts.default.new: 5
flow-timeouts.tcp.new: 5
flow-timeouts.tcp.closed: 5
flow-timeouts.udp.new: 5
flow-timeouts.icmp.new: 5

# Suricata wants each emergency timeout to be shorter than the ordinary one.
flow-timeouts.default.emergency-new: 2
flow-timeouts.tcp.emergency-new: 2
flow-timeouts.tcp.emergency-closed: 1
flow-timeouts.udp.emergency-new: 2
flow-timeouts.icmp.emergency-new: 2
