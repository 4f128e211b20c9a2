"""A federation on one machine, with attackers if asked."""
