"""Print the 41 NSL-KDD columns of each flow record as CSV, in the order of the records."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="eve.json or pcap; - is stdin")
    parser.add_argument("--vector", action="store_true", help="print the model's 122 numbers instead")


def main(args: argparse.Namespace) -> None:
    import numpy as np

    from fedids.sidecar.eve.logs import read_flows
    from fedids.sidecar.eve.sorting import sort_batches
    from fedids.sidecar.features import csv_rows
    from fedids.sidecar.features.extractor import Extractor

    extractor = Extractor()
    steps = (step for flows in read_flows(args.files) for step in extractor.tables(flows, in_order=True))
    rows = (csv_rows.to_rows(table, flows["position"]) for flows, table in steps)
    header = csv_rows.header(args.vector)
    for batch in sort_batches(rows, "place", lambda batch: batch.take(np.argsort(batch["place"]))):
        sys.stdout.buffer.write(header + csv_rows.to_csv(batch, args.vector))
        header = b""
