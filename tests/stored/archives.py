"""Files written by the release that their names give. Never regenerate them."""

import tarfile
from pathlib import Path

STORED_DIRECTORY = Path(__file__).parent


def extract_archive(name, directory):
    with tarfile.open(STORED_DIRECTORY / f"0.1.0/{name}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory
