"""A folder of users: their turns on disk, and the indexes of a few of them in memory."""

import hashlib
import shutil
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from amb_plugin.errors import PluginError
from amb_plugin.memory.embedder import Embedder
from amb_plugin.memory.index import Index
from amb_plugin.memory.passages import PASSAGE_CHARS
from amb_plugin.memory.segment_files import SMALLEST_FILE, SegmentFiles
from amb_plugin.memory.turn_log import WAIT_SECONDS, Parser, TurnLog
from amb_plugin.memory.turns import Document, Turn, parse_turns
from amb_plugin.tokens import encoding

OPEN_USERS = 4


def user_key(user_id: str | None) -> str:
    """A file name that is safe everywhere, whatever the id holds."""
    if user_id is None:
        return "default"
    return hashlib.sha256(str(user_id).encode("utf-8", "surrogatepass")).hexdigest()[:32]


class Store:
    """Threads take turns through one lock, and processes through a lock file."""

    def __init__(
        self,
        path: Path,
        embedder: Embedder,
        parse: Parser = parse_turns,
        passage_chars: int = PASSAGE_CHARS,
    ) -> None:
        self.path = path
        self.embedder = embedder
        self._parse = parse
        self._passage_chars = passage_chars
        self._open: OrderedDict[Path, tuple[str, Index]] = OrderedDict()
        self._threads = threading.RLock()
        self._processes = FileLock(path / "store.lock")
        encoding()  # loads the tokenizer now, not during the first call

    def append(self, user_id: str | None, items: Iterable[Document | Turn]) -> int:
        folder = self._folder(user_id)
        log = TurnLog(folder / "turns.sqlite3")
        with self._writing():
            folder.mkdir(parents=True, exist_ok=True)
            added = log.append(items, self._parse)
            identity, length = log.state()
            files = self._files(folder, identity)
            filed = max(files.spans().values(), default=0)
            if added and log.holds_at_least(SMALLEST_FILE, start=filed):
                if len(self._cached(folder, identity).arrived) == filed:
                    self._current(folder)
                else:
                    for _ in files.cover(filed, log.read(filed, length)):
                        pass
        return added

    @contextmanager
    def reading(self, user_id: str | None) -> Iterator[Index | None]:
        """The user's index, with every turn stored so far; None if there is none."""
        with self._threads:
            yield self._current(self._folder(user_id))

    def forget(self, user_id: str | None) -> None:
        folder = self._folder(user_id)
        with self._writing():
            self._open.pop(folder, None)
            # Renamed first, so that a crash cannot leave half a user behind under their name.
            leftovers = self.path / "forgotten"
            if leftovers.exists():
                shutil.rmtree(leftovers)
            if folder.exists():
                shutil.rmtree(folder.rename(leftovers))

    def close(self) -> None:
        with self._threads:
            self._open.clear()

    def _current(self, folder: Path) -> Index | None:
        log = TurnLog(folder / "turns.sqlite3")
        identity, length = log.state()
        if length and len(self._cached(folder, identity).arrived) != length:
            with self._writing():
                identity, length = log.state()
                index = self._cached(folder, identity)
                del self._open[folder]  # an interrupted update must not be served later
                if (held := len(index.arrived)) > length:
                    index, held = Index(self.embedder), 0
                if turns := log.read(held, length) if length else []:
                    index.extend(turns, list(self._files(folder, identity).cover(held, turns)))
                self._open[folder] = identity, index
        return self._open[folder][1] if length else None

    def _cached(self, folder: Path, identity: str) -> Index:
        if folder not in self._open or self._open[folder][0] != identity:
            self._open[folder] = identity, Index(self.embedder)
        self._open.move_to_end(folder)
        while len(self._open) > OPEN_USERS:
            self._open.popitem(last=False)
        return self._open[folder][1]

    def _folder(self, user_id: str | None) -> Path:
        return self.path / "users" / user_key(user_id)

    def _files(self, folder: Path, identity: str) -> SegmentFiles:
        return SegmentFiles(folder / "index", identity, self.embedder, self._passage_chars)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self._threads, self._processes.acquire(WAIT_SECONDS):
                yield
        except Timeout as error:
            raise PluginError(
                f"Another process has been writing to {self.path} for {WAIT_SECONDS} s. "
                "Try again when it is done."
            ) from error
        except OSError as error:
            raise PluginError(
                f"Cannot write to {self.path}: {error.strerror}. Earlier turns are safe. "
                "Free some space or choose another folder."
            ) from error
