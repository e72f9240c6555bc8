"""Which dimensionality reduction, at how many dimensions, keeps nearest-neighbour accuracy?"""
