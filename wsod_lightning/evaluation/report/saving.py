"""A report's files replace only those that a report wrote, and that nobody has edited since."""

import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from wsod_lightning.outputs import refuse_foreign, remove_drafts, replacing

PAGE = "report.html"

_CHECKSUMS = ".wsod-report"
_FIGURES = ("pr_curves", "f_curves", "pseudo_labels", "comparison")
# Release 0.1 kept no checksums. Its files are known by these marks, where they lie beside its page.
_MARKS = {
    PAGE: rb"<title>Saliency report</title>",
    "table.md": rb"\n\nResults on each test set\.",
    "table.tex": rb"^% Needs \\usepackage\{booktabs,graphicx\}",
    "table.csv": rb"^\xef\xbb\xbfmethod,seeds,",
    "pseudo_labels.csv": rb"^\xef\xbb\xbfmethod,round,",
    **{f"{name}.{suffix}": rb"Matplotlib" for name in _FIGURES for suffix in ("pdf", "png")},
}


def save(files: Mapping[str, bytes], out: Path, overwrite: bool) -> list[str]:
    """Returns a note if files of an earlier report stay behind."""
    present = {}
    for name in *_MARKS, _CHECKSUMS:
        with suppress(OSError):  # a file that cannot be read is not known to be ours
            present[name] = (out / name).read_bytes()
    if checksums := present.pop(_CHECKSUMS, None):
        ours = [name for name in present if _checksum(present[name]) in checksums]
    else:
        marked = [name for name in present if re.search(_MARKS[name], present[name])]
        ours = marked if PAGE in marked else []
    if not overwrite:
        refuse_foreign((out / name for name in files), lambda path: path.name in ours)

    remove_drafts([out])
    # The checksums go first and keep the earlier files' too, so that an interrupted report can be run again.
    checksums = b"".join(map(_checksum, [*files.values(), *(present[name] for name in ours)]))
    for name, content in {_CHECKSUMS: checksums, **files}.items():
        with replacing(out / name) as draft:
            draft.write_bytes(content)
    stale = [name for name in present if name not in files]
    return [f"These files in {out} are not part of this report: {', '.join(stale)}."] if stale else []


def _checksum(content: bytes) -> bytes:
    return sha256(content).hexdigest().encode() + b"\n"
