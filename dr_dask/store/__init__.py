"""The output folder: its layout, its arrays, its receipts and its lock."""
