"""The loop that moves records from a source through a task to a sink."""
