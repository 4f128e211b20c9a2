"""A set that forgets what it has not met for long, so that its size is bounded."""


class RecentSet:
    """Holds the hashes of at least the last `size` items, and of at most twice as many."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.newer: set[int] = set()
        self.older: set[int] = set()

    def add(self, item: object) -> bool:
        """Whether it is new."""
        key = hash(item)
        if key in self.newer:
            return False
        is_new = key not in self.older
        if len(self.newer) >= self._size:
            self.newer, self.older = set(), self.newer
        self.newer.add(key)
        return is_new

    def __contains__(self, item: object) -> bool:
        return (key := hash(item)) in self.newer or key in self.older
