"""Before anything is decoded, in the process that was called: options to a plan."""
