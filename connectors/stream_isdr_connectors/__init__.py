"""Sources, sinks and payload formats. The core finds them by URL scheme, through entry points."""
