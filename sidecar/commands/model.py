"""Install, list or roll back models.

A running `fedids run` picks the change up within about a second, without losing a flow.
"""

import argparse
from datetime import datetime
from pathlib import Path

from fedids.sidecar.errors import InputError
from fedids.sidecar.service import config
from fedids.sidecar.terminal import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_options(parser, "state_dir")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    install = actions.add_parser("install", help="check a model file and put it in service")
    install.add_argument("file", type=Path, metavar="FILE")
    listing = actions.add_parser("list", help="show the model in service and those before it")
    rollback = actions.add_parser("rollback", help="go back to the model before the one in service")
    for action in (install, listing, rollback):
        action.argument_default = argparse.SUPPRESS  # Or an option given before ACTION would be reset.
        config.add_options(action, "state_dir")


def main(args: argparse.Namespace) -> None:
    from fedids.sidecar.service import model_store, model_watch

    settings = config.from_arguments(args)
    if args.action == "list":
        _list(settings)
        return
    if settings.model:
        raise InputError(f"the setting `model` pins {settings.model}; remove it to use installed models")
    if args.action == "install":
        say(f"Installed {model_store.install(args.file, settings.state_dir).id} in {settings.state_dir}")
    else:
        removed = model_store.roll_back(settings.state_dir)
        say(f"Removed {removed.id}; {model_watch.best_usable(settings)[0].id} is in service again")


def _list(settings: config.Config) -> None:
    from fedids.sidecar.detection.model import Model
    from fedids.sidecar.service import model_store

    times = [datetime.fromtimestamp(model.time) for model in model_store.installed(settings.state_dir)]
    origins = [*(f"installed {time:%F %T}" for time in times), "bundled"]
    models = list(zip(model_store.paths(settings.state_dir), origins, strict=True))
    if settings.model:
        models.insert(0, (settings.model, "pinned in the settings"))
    rows, state = [("MODEL", "STATE", "ORIGIN", "FILE")], "in service"
    for path, origin in models:
        try:
            rows.append((Model(path).id, state, origin, str(path)))
            state = "standby"
        except InputError as error:
            rows.append((path.stem, "broken", origin, str(path)))
            say(str(error))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))
