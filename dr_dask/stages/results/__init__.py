"""What a run delivers: the results group, and the files beside it."""
