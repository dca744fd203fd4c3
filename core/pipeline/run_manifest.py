"""An export's settings.json: the options, input checksums and package versions that reproduce a run."""

import hashlib
import json
import platform
from pathlib import Path
from typing import Any, NamedTuple

from topictide.core.config.options import reject_unknown_options
from topictide.core.config.run_options import RUN_OPTIONS, escape_stop_words
from topictide.core.domain.records import Run
from topictide.core.errors import TopictideError
from topictide.core.storage.catalogue import Catalogue
from topictide.core.storage.diagnostics import read_refits
from topictide.core.storage.inputs import read_inputs
from topictide.core.storage.metadata import Metadata
from topictide.core.storage.scores import INPUT_SCORER_NAME, Scorer
from topictide.core.storage.user_data import read_user_state, write_user_state

_PACKAGES = ("topictide", "numpy", "numba", "polars", "scikit-learn", "tomotopy")
_MAX_RECORDED_INPUTS = 10_000


def get_package_versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    def get_installed_version(name: str) -> str:
        try:
            return version(name)
        except PackageNotFoundError:
            return "unknown"

    return {name: get_installed_version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def build_run_manifest(catalogue: Catalogue, run: Run, scorer: Scorer | None) -> dict[str, Any]:
    """Return the contents of settings.json. `scorer` is the one whose scores the export uses."""
    options = (
        Metadata(catalogue).load_options.to_dict()
        | run.selection.to_dict()
        | run.options.fit_options.to_dict()
        | run.link_options.to_dict()
    )
    return {
        "options": options | {"no_sentiment": not scorer, "stability": len(read_refits(catalogue, run.number))},
        "inputs": [
            {"path": file.path.name, "sha256": file.checksum, "bytes": file.byte_count}
            for file in read_inputs(catalogue)
        ],
        "sentiment_model": scorer and {"name": scorer.name, "key": scorer.key},
        "versions": Metadata(catalogue).read_library_versions(run.number),
        "exported_with": get_package_versions(),
    }


def record_input_paths(catalogue: Catalogue) -> None:
    """Record the inputs' paths by checksum in the user's data directory, since an export holds only their names."""
    paths = read_user_state("inputs", {}) | {file.checksum: str(file.path) for file in read_inputs(catalogue)}
    write_user_state("inputs", dict(list(paths.items())[-_MAX_RECORDED_INPUTS:]))


class RunManifest(NamedTuple):
    """A parsed settings.json."""

    path: Path
    options: dict[str, Any]
    input_names: dict[str, str]  # File names by checksum.
    notes: list[str]  # Reasons why this installation may not reproduce the run exactly.

    def locate_inputs(self) -> list[str]:
        """Return the paths of the input files, verified by checksum.

        The search covers the path from `record_input_paths`, the working directory, and the manifest's directory and
        its parent.
        """
        recorded_paths = read_user_state("inputs", {})
        manifest_directory = self.path.absolute().parent
        input_paths = []
        for checksum, name in self.input_names.items():
            candidates = [
                Path(recorded_paths.get(checksum, name)),
                Path(name),
                manifest_directory / Path(name).name,
                manifest_directory.parent / Path(name).name,
            ]
            existing_paths = [candidate for candidate in candidates if candidate.is_file()]
            if not existing_paths:
                raise TopictideError(f"{self.path} names {name}, which is not there. Give the files to load as well.")
            matching_path = next((path for path in existing_paths if _compute_checksum(path) == checksum), None)
            if matching_path is None:
                raise TopictideError(
                    f"{existing_paths[0]} has changed since {self.path} was made. To use it anyway, name it."
                )
            input_paths.append(str(matching_path))
        return input_paths

    def describe_differences(self, catalogue: Catalogue) -> list[str]:
        """Return the reasons why a run of this study may differ from the one that the manifest describes."""
        differences = []
        if {file.checksum for file in read_inputs(catalogue)} != self.input_names.keys():
            differences.append(f"These are not the files that {self.path.name} was made from.")
        return differences + self.notes


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_run_manifest(path: Path) -> RunManifest:
    try:
        contents = json.loads(path.read_bytes())
        options = dict(contents["options"])
        input_names = {file["sha256"]: file["path"] for file in contents.get("inputs", ())}
        recorded_versions = dict(contents.get("versions") or {})
        model_name = (contents.get("sentiment_model") or {}).get("name", "fast")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TopictideError(f"{path} is not a settings.json from topictide export: {error!r}.") from None
    reject_unknown_options(options, RUN_OPTIONS)
    notes = []
    if changed_packages := _list_changed_packages(recorded_versions):
        notes.append(f"The run was first made with {', '.join(changed_packages)}, so the last digits may differ.")
    if model_name not in ("fast", INPUT_SCORER_NAME):
        notes.append(f"Its scores were those of {model_name}. Add them with topictide score.")
    options["stop_words"] = escape_stop_words(options.get("stop_words") or ())
    return RunManifest(path, options, input_names, notes)


def _list_changed_packages(recorded_versions: dict[str, str]) -> list[str]:
    """Return the name and recorded version of each package that is now installed in another version."""
    installed_versions = get_package_versions()
    return [
        f"{name} {version}"
        for name, version in recorded_versions.items()
        if installed_versions.get(name, version) != version
    ]
