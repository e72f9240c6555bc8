"""What users bring: files, archives, arrays, tables and labels."""
