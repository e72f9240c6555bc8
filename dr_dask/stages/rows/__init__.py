"""Whatever depends on one value of every row: class sizes, identical rows, folds and samples.

Workers take a block of rows each, and exchange what they must through the store. The driver sees only what
there is for each class, each block, each copy and each scored row.
"""
