"""What has changed since the published run: which rows, and whether the new ones are like the old."""
