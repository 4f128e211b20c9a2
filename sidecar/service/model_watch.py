"""Which model the service should use, and noticing when that changes."""

from fedids.sidecar.base.errors import InputError
from fedids.sidecar.model import store
from fedids.sidecar.model.session import BUNDLED, Model
from fedids.sidecar.service.config import Config


def wanted(config: Config) -> Model:
    """Raises InputError if it is broken."""
    return Model(config.model or store.in_service(config.state_dir), config.workers)


def best_usable(config: Config) -> tuple[Model, str]:
    """For a start: the wanted model or, if an installed one is broken, the one before it and the reason."""
    if config.model:
        return wanted(config), ""
    problem = ""
    try:
        paths = store.paths(config.state_dir)
    except InputError as error:
        paths, problem = [BUNDLED], str(error)
    for path in paths[:-1]:
        try:
            return Model(path, config.workers), problem
        except InputError as error:
            problem = problem or str(error)
    return Model(BUNDLED, config.workers), problem


def stamp(config: Config) -> object:
    """A value that changes whenever the wanted model may have."""
    try:
        facts = (config.model or store.index_path(config.state_dir)).stat()
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_ctime_ns
