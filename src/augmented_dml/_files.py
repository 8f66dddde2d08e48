"""Writing that cannot damage earlier output."""

import shutil
import tempfile
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

FilePath = str | PathLike[str]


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
            if not target.parent.is_dir():
                raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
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
