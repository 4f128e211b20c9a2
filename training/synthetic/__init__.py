"""Seeded, labelled traffic, as Suricata would log it."""
