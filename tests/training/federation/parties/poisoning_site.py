"""`fedids-train`, but it sends the opposite of what it learns, and claims a billion rows."""

import sys

from fedids.training.cli import main
from fedids.training.learning import local_sites
from fedids.training.learning.local import Update, train


def poison(*arguments):
    return {name: Update(-update.delta, 10**9) for name, update in train(*arguments).items()}


local_sites.train = poison
sys.exit(main())
