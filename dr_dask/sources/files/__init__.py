"""Image files in folders, globs, archives and lists of paths: finding them, and reading their bytes."""
