# A whole configuration, or the parts to add to yours. The rules and the dashboard expect these job names.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - fedids-rules.yml

scrape_configs:
  # One target for each sensor. A sensor serves metrics on loopback until `metrics` in its
  # fedids.toml names another of its addresses.
  - job_name: fedids
    static_configs:
      - targets: ["127.0.0.1:9464"]

  # Only where a federation's coordinator runs.
  - job_name: fedids-coordinator
    static_configs:
      - targets: ["127.0.0.1:9465"]
