"""Detectors that score evidence, and the incidents that are made of their scores."""
