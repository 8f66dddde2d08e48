"""Writing that cannot damage earlier output."""

import os
import shutil
import tempfile
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

FilePath = str | PathLike[str]


def check_writable(path: Path) -> None:
    """Refuse a path in no folder, or a read-only file, which renaming would replace regardless."""
    target = path.resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}. Name a file in a folder that exists.")
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(f"{path} is read-only. Name another file, or make it writable.")


def write_all(texts: dict[Path, str]) -> None:
    """Write every text beside its target first, and replace the targets only if all succeed."""
    with ExitStack() as stack:
        drafts = {}
        for path, text in texts.items():
            target = path.resolve()
            if target.exists() and not target.is_file():
                # A device or a pipe cannot be replaced, and holds nothing to protect.
                path.write_text(text, encoding="utf-8")
                continue
            check_writable(path)
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent))
            drafts[target] = Path(folder, target.name)
            drafts[target].write_text(text, encoding="utf-8")
            if target.exists():
                shutil.copymode(target, drafts[target])
        for target, draft in drafts.items():
            draft.replace(target)


def written(text: str, path: FilePath | None) -> str:
    """The text, after writing it to ``path`` if there is one."""
    if path is not None:
        write_all({Path(path): text})
    return text
