"""Building and evaluating the bundled model."""
