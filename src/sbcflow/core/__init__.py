"""What every other package builds on: errors, seeds, variables, records and the user's files."""
