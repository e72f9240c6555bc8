"""Each row's class and group."""
