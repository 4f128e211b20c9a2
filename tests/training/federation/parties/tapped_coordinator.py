"""`fedids-train`, which also appends every frame that comes out of TLS to the file received.bin."""

import sys

from nvflare.fuel.f3.connection import Connection

from fedids.training.cli import main

process_frame = Connection.process_frame


def tap(connection, frame):
    received.write(bytes(frame))
    process_frame(connection, frame)


Connection.process_frame = tap
with open("received.bin", "ab", buffering=0) as received:
    sys.exit(main())
