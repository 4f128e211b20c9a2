"""What every other package builds on: errors, logging, stored files, locks, tables and addresses."""
