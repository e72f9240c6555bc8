"""Honest scores and a clean collection: copies, the correction for choosing, suspects and outliers."""
