"""What keeps scores honest and cleans a collection: copies, the correction for choosing, suspects, outliers."""
