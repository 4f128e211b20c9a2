"""From a released format of training runs to the next. Nothing here ever changes."""

from fedids.sidecar.base.stored import Document
from fedids.training.data.released import CLASSES_1, CONTEXT_1


def settings_to_2(old: Document) -> Document:
    """For a state or a report. Format 1 said whether there was context, and how many classes."""
    architecture = old["settings"]["architecture"]
    named = {
        "context": CONTEXT_1 if architecture["context"] else (),
        "classes": CLASSES_1[: architecture["classes"]],
    }
    return old | {"settings": old["settings"] | {"architecture": architecture | named}}
