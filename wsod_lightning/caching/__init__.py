"""Resized images, features and first labels on disk, computed once and shared by all runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder(chosen: str | None = None) -> Path:
    chosen = chosen or os.environ.get("WSOD_CACHE_DIR")
    return Path(str(chosen)).expanduser() if chosen else platformdirs.user_cache_path("wsod_lightning")
