"""One module for each method, named as `--methods` spells it, with a `REDUCER`."""
