"""Output files at paths that the user chose, which are replaced only if they are still as Acclimate wrote them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from acclimate.errors import AcclimateError
from acclimate.runtime import cache
from acclimate.runtime.files import file_digest, set_aside, write_text


@contextmanager
def own_output(path: Path, looks_ours: Callable[[Path], bool]) -> Iterator[None]:
    """Refuse to write over someone's file, and afterwards keep a receipt for what was written.

    A file that looks like an earlier output but has no receipt, such as one from another machine, is set aside.
    """
    receipt = cache.folder() / "receipts" / cache.digest(path.resolve())
    if path.exists():
        known = receipt.is_file()
        ours = path.is_file() and (receipt.read_bytes() == file_digest(path).encode() if known else looks_ours(path))
        if not ours:
            raise AcclimateError(
                f"Not overwriting {path}, which Acclimate did not write or which has been edited. "
                "Choose another name, or delete it."
            )
        if not known:
            set_aside(path)
    yield
    with suppress(AcclimateError):  # with a read-only cache, the file will be set aside next time
        write_text(receipt, file_digest(path))
