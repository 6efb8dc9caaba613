"""Refiners in a module of their own, which worker processes can import quickly."""

import os


def add_hundred(photo, saliency):
    return saliency + 100


def name_process(photo, saliency):
    return saliency, os.getpid()


def die(photo, saliency):
    os._exit(1)
