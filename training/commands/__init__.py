"""One module for each `fedids-train` command."""
