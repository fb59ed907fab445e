"""Paths in, and files out."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import TypeAlias

from skmeth.io._bgzf import bgzf_blocks

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike] | Mapping[str, PathLike]

_COMPRESSED = (".gz", ".bgz")

# What tools and pipelines append to a sample's name.
_SUFFIXES = re.compile(
    r"([._](b?gz|bz2|zst|txt|[ct]sv|table|bam|cram|sam|cov|zero|bed|bedgraph|bedmethyl|bismark"
    r"|cpg|cpg_report|cx_report|cytosinereport|merged_cpg_evidence|methylkit|mycpg|allc|cgmap"
    r"|fastq|fq|sorted|deduplicated|markdups?|trimmed|(r?1_)?val_1|bismark_(bt2|hisat2|mm2)|pe))+$",
    re.IGNORECASE,
)


def sample_name(path: PathLike) -> str:
    """A file's name, less its folder and the usual suffixes."""
    return _SUFFIXES.sub("", PureWindowsPath(path).name)  # which knows both kinds of slash


def named_paths(paths: Paths) -> dict[str, str]:
    """Files by sample: the names of a mapping, else file names less their usual suffixes."""
    if isinstance(paths, Mapping):
        pairs = [(str(name), os.fspath(path)) for name, path in paths.items()]
    else:
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        pairs = [(sample_name(path), os.fspath(path)) for path in listed]
    if not pairs:
        raise ValueError("No files were given. If a pattern made the list, check that it matches.")
    named: dict[str, str] = {}
    for name, path in pairs:
        if name in named:
            raise ValueError(
                f"{named[name]} and {path} would both be sample '{name}'. "
                "Name them yourself, as {sample: path}."
            )
        named[name] = existing(path)
    return named


def existing(path: PathLike) -> str:
    """A local file's full path: workers keep the folder they began in, and htslib opens URLs."""
    if not Path(path).is_file():
        raise FileNotFoundError(
            f"{path} is not a file. Check the path; for a pattern, give sorted(glob(pattern))."
        )
    return str(Path(path).absolute())


def write_text(path: PathLike, pieces: Iterable[bytes], suffixes: Sequence[str]) -> None:
    """Write a file whole or not at all; as BGZF if its name ends in ``.gz`` or ``.bgz``.

    Before that, the name must end in one of ``suffixes``, in ``.txt``, or in none.
    """
    name = Path(Path(path).name.lower())
    compressed = name.suffix in _COMPRESSED
    suffix = name.with_suffix("").suffix if compressed else name.suffix
    if suffix not in (*suffixes, ".txt", ""):
        raise ValueError(
            f"{path} ends in '{suffix}', which is not the format that would be written. End it in "
            f"{' or '.join(suffixes)}, and add .gz to compress it."
        )
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(bgzf_blocks(pieces) if compressed else pieces)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of ``path`` only once it is whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{target.parent} is not a folder. Make it first.")
    with TemporaryDirectory(prefix=f".{target.name}.unfinished.", dir=target.parent) as folder:
        draft, old = Path(folder, target.name), Path(folder, f"{target.name}.old")
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        try:
            if draft.is_dir() and target.exists():  # a folder cannot be renamed over another
                target.rename(old)
            draft.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
