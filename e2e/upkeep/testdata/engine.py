"""Another engine at work on a table in a folder: `engine.py COMMAND METADATA [ARGUMENT...]`."""

import json
import os
import re
import sys
import time
from pathlib import Path

import pyarrow.compute as pc
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import FileFormat
from pyiceberg.table import CommitTableResponse, StaticTable, Table
from pyiceberg.table.update import update_table_metadata


class Folder(NoopCatalog):
    """Commits by creating the next numbered version, as Iceberg's Hadoop tables do."""

    operation = None

    def commit_table(self, table, requirements, updates):
        metadata = update_table_metadata(table.metadata, updates, metadata_location=table.metadata_location)
        document = json.loads(metadata.model_dump_json())
        if self.operation:  # PyIceberg has no name of its own for a rewrite
            document["snapshots"][-1]["summary"]["operation"] = self.operation
        folder, number = re.fullmatch(r"(?:file://)?(.*)/v(\d+)\.metadata\.json", table.metadata_location).groups()
        path, draft = Path(f"{folder}/v{int(number) + 1}.metadata.json"), Path(f"{folder}/draft")
        draft.write_text(json.dumps(document))
        os.link(draft, path)
        draft.unlink()
        Path(f"{folder}/version-hint.text").write_text(str(int(number) + 1))
        return CommitTableResponse(metadata=metadata, metadata_location=f"file://{path}")


def rewrite(location, keep, operation, file_format=FileFormat.PARQUET):
    """Writes the rows again in another order. Like Spark, it leaves the delete files dangling."""
    static, catalog = StaticTable.from_metadata(location), Folder("folder")
    catalog.operation = operation
    table = Table(("a", "b"), static.metadata, location, static.io, catalog)
    rows = table.scan(row_filter=keep).to_arrow().sort_by([("id", "descending")])
    with table.transaction() as transaction, transaction.update_snapshot().overwrite() as snapshot:
        for task in table.scan().plan_files():
            snapshot.delete_data_file(task.file)
        for file in _dataframe_to_data_files(table.metadata, rows, table.io) if len(rows) else []:
            file[2] = file_format
            snapshot.append_data_file(file)


def optimise(location, listed_as="PARQUET"):
    rewrite(location, "true", "replace", FileFormat(listed_as))


def delete(location, condition):
    rewrite(location, f"not ({condition})", None)


def travel(location, condition, *snapshots):
    """Gives the count and the sum of v at each snapshot, by PyIceberg and then by Polars."""
    import polars as pl

    table, answers = StaticTable.from_metadata(location), []
    for snapshot in map(int, snapshots):
        for rows in (
            table.scan(row_filter=condition, snapshot_id=snapshot).to_arrow(),
            pl.scan_iceberg(location, snapshot_id=snapshot).filter(pl.sql_expr(condition)).collect().to_arrow(),
        ):
            answers.append([len(rows), pc.sum(rows["v"]).as_py()])
    return answers


def scan_cost(*locations):
    """Gives the least CPU time that a full scan of each table takes, by PyIceberg and then by Polars."""
    import polars as pl

    def cost(scan, location):
        began = time.process_time()
        scan(location)
        return time.process_time() - began

    scans = (lambda at: StaticTable.from_metadata(at).scan().to_arrow(), lambda at: pl.scan_iceberg(at).collect())
    return [[min(cost(scan, location) for _ in range(15)) for location in locations] for scan in scans]


commands = {"optimise": optimise, "delete": delete, "travel": travel, "scan-cost": scan_cost}
print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])), flush=True)
os._exit(0)  # the engines' thread pools can hang at a clean exit
