"""Rounds across real hosts, on NVFlare."""
