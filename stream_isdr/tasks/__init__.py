"""What each command does to a batch of records."""
