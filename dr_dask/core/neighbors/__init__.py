"""Exact nearest neighbours, and the projection that feeds them. Arrays in, arrays out."""
