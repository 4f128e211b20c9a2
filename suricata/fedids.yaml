%YAML 1.1
---
# fedids's additions to suricata.yaml. Include this file at the end of that one.
#
# Every key is dotted. A dotted key changes that one value, whereas a plain `rule-files:` here would
# replace your whole section.

# With `yes`, any `suricata -r FILE` would take the running Suricata's socket away.
unix-command.enabled: auto

# These alert on the hosts that fedids lists. They declare their own datasets.
rule-files.fedids: /etc/suricata/fedids.rules

# These drop the packets of the hosts that fedids blocks. See `block` in fedids.toml.
#rule-files.fedids-block: /etc/suricata/fedids-block.rules

# For a passive sensor only: `fedids setup --install --short-timeouts` turns on all the lines below.
# fedids then alerts sooner, but Suricata forgets a flow whose reply is more than 5 s late. Its own
# rules then miss some alerts and repeat others, and inline it would drop users' traffic.
#fedids.short-timeouts: yes
#flow-timeouts.default.new: 5
#flow-timeouts.tcp.new: 5
#flow-timeouts.tcp.closed: 5
#flow-timeouts.udp.new: 5
#flow-timeouts.icmp.new: 5
#flow-timeouts.default.emergency-new: 2
#flow-timeouts.tcp.emergency-new: 2
#flow-timeouts.tcp.emergency-closed: 1
#flow-timeouts.udp.emergency-new: 2
#flow-timeouts.icmp.emergency-new: 2
