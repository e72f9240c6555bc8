"""Arrays in files or in the caller's memory."""
