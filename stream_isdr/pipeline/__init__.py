"""The loop that moves records from a source through a task to a sink, and the contracts of its parts."""
