"""Which rows are alike: copies within a collection or across its splits, and neighbours for the audit."""
