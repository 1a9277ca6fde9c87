"""State that a forked process must not share with its parent."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Holds a value of which each process makes its own.

    Two processes on one connection read each other's answers, and a lock that another thread held at the fork is
    never released in the child. So a child leaves the parent's value alone. It does not even drop it, since that
    could run a finalizer.

    It goes by the process id, because servers that fork in C, such as uWSGI, may not run Python's fork hooks.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values = {os.getpid(): make()}

    def get(self) -> T:
        process = os.getpid()
        if process not in self._values:
            # Of two threads that get here together, both use the first one's value.
            self._values.setdefault(process, self._make())
        return self._values[process]
