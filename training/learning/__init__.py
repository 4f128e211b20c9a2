"""Federated rounds as plain, deterministic code that knows nothing of hosts or sockets."""
