"""The source files of a user's own modules, found without importing them."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
)


def sources_reached(files: Iterable[Path]) -> list[str]:
    """The code of these files and of the user's modules that they import, without comments."""
    files = list(dict.fromkeys(file.resolve() for file in files))
    codes = []
    for file in files:  # the loop appends the files that they import
        with suppress(OSError, SyntaxError, ValueError):
            tree = ast.parse(file.read_bytes())
            codes.append(ast.dump(tree))
            files += [found for found in dict.fromkeys(imported(tree, file)) if found not in files]
    return codes


def imported(tree: ast.AST, importer: Path) -> Iterator[Path]:
    """The user's files that the import statements in `tree` name."""
    user_folders = [
        Path(folder).resolve() for folder in sys.path if not folder.startswith(LIBRARY_FOLDERS)
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from _files(user_folders, [alias.name for alias in node.names])
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            folders = (
                list(importer.parents[node.level - 1 : node.level]) if node.level else user_folders
            )
            yield from _files(
                folders, [module, *(f"{module}.{alias.name}" for alias in node.names)]
            )


def _files(folders: list[Path], modules: list[str]) -> Iterator[Path]:
    for path in (folder.joinpath(*module.split(".")) for module in modules for folder in folders):
        found = (path / "__init__.py", Path(f"{path}.py"))
        yield from (
            file for file in found if file.is_file() and not str(file).startswith(LIBRARY_FOLDERS)
        )
