"""What a run has to say: the checks of the collection, the sentences, the figures and the page."""
