"""The inspect stage: look for what is wrong with the collection, list it, and gather what the page shows."""
