"""Rows to train on, and the folders that hold them."""
