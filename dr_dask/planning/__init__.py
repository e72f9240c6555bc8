"""Arithmetic on shapes: how work is cut into tasks, and what memory, disk and time it takes."""
