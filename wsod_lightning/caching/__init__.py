"""Resized images, features and first labels on disk, computed once and shared by all runs."""

from wsod_lightning.outputs import cache_folder

__all__ = ["cache_folder"]
