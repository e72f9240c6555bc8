from dr_dask.sources.files.reader import DAMAGED_ARCHIVE, File, Unread

__all__ = ["DAMAGED_ARCHIVE", "File", "Unread"]
