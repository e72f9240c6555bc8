"""From a source to the data group.

Pictures and tables take two steps: rows are first written to packs in the source's order, and then gathered
into `features`. Whatever depends on all the rows is settled between the two, so a rerun equals a fresh run.
"""

from dr_dask.sources.kinds import ArraySource, PictureSource, Source, TableSource
from dr_dask.stages.context import Context
from dr_dask.stages.ingest import packs
from dr_dask.stages.ingest.assembly import Ingested

__all__ = ["Ingested", "ingest"]


def ingest(ctx: Context, source: Source) -> Ingested:
    """The source's data group. Only what the store lacks is made."""
    from dr_dask.stages.ingest.held import within_reach

    packs.remove_unversioned(ctx.out)
    if isinstance(source, TableSource):
        from dr_dask.stages.ingest.tables import ingest_table

        return ingest_table(ctx, source)
    assert isinstance(source, ArraySource | PictureSource)
    with within_reach(ctx, source):
        if isinstance(source, ArraySource):
            from dr_dask.stages.ingest.array_rows import ingest_array

            return ingest_array(ctx, source)
        from dr_dask.stages.ingest.picture_rows import ingest_pictures

        return ingest_pictures(ctx, source)
