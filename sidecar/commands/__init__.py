"""One module for each `fedids` command."""
