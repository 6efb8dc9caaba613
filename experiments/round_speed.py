"""One whole round (τ epochs and a refresh) with the defaults, against a plain form of the same recipe.

The plain form is fp32, eager and channels-first, with unfused attention and Adam, prompts of 77 tokens, no loader
process and a serial CRF. Each form runs two rounds, and the second is timed. It uses a GPU if there is one.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from runs import configure, print_table, train
from torch.nn.attention import SDPBackend, sdpa_kernel

from wsod_lightning import Predictor
from wsod_lightning.processes import keep_freed_memory
from wsod_lightning.runs.tracking import Tracker
from wsod_lightning.training.module import SaliencyModule

PAPER_IMAGES, PAPER_EPOCHS = 2185, 100
PLAIN = "trainer.precision=32-true", "network.compile=false", "data.workers=0", "+trainer.benchmark=false"


def padded_prompts(clip: Any, prefix: Any, endings: Sequence[Sequence[int]]) -> Any:
    room = clip.context_length - len(prefix)
    tokens = torch.tensor([[*ending, *[0] * (room - len(ending))] for ending in endings], device=prefix.device)
    prompts = torch.cat([prefix.expand(len(endings), -1, -1), clip.token_embedding(tokens)], 1)
    encoded = clip.transformer(prompts + clip.positional_embedding, attn_mask=clip.attn_mask)
    ends = encoded[range(len(endings)), [len(prefix) + len(ending) - 1 for ending in endings]]
    return clip.ln_final(ends) @ clip.text_projection


@contextmanager
def plain_form() -> Iterator[None]:
    class PlainAdam(torch.optim.Adam):
        def __init__(self, groups: Any, fused: bool) -> None:
            super().__init__(groups)

    replacements = {
        "wsod_lightning.networks.prompts.encode_endings": padded_prompts,
        "wsod_lightning.runs.assembly.refine_all": lambda refiner, pairs, **_: (refiner(*pair) for pair in pairs),
        "wsod_lightning.training.module.Adam": PlainAdam,
    }
    with (
        ExitStack() as stack,
        sdpa_kernel(SDPBackend.MATH),
        patch.object(SaliencyModule, "setup", lambda *_, **__: None),
    ):
        for target, replacement in replacements.items():
            stack.enter_context(patch(target, replacement))
        yield


def second_round(run: Path, *overrides: str) -> tuple[float, float, int]:
    """Its seconds, the seconds before it, and the number of images."""
    moments, tau = [time.perf_counter()], configure(*overrides).pseudo_labels.tau
    with patch.object(Tracker, "log_round", lambda *_: moments.append(time.perf_counter())):
        images = train(run, *overrides, f"trainer.max_epochs={2 * tau}")["training_images"]
    return moments[-1] - moments[-2], moments[-2] - moments[0], images


def images_a_second(predictor: Any, batch_size: int, seconds: float = 3) -> float:
    """From prepared inputs to logits on the CPU."""
    size, channels = predictor.runtime.size, 3 + predictor.uses_depth
    batch = [np.zeros((channels, size, size), np.uint8)] * batch_size
    predictor.logits(batch)
    start, done = time.perf_counter(), 0
    while time.perf_counter() < start + seconds:
        done += len(predictor.logits(batch))
    return done / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="+", help="such as +experiment=rgbd data.train=DIR data.limit=500")
    overrides = parser.parse_args().overrides
    cfg, on_cuda = configure(*overrides), torch.cuda.is_available()
    compiled = on_cuda and not cfg.network.freeze_backbone  # as in a run of full length

    with tempfile.TemporaryDirectory() as scratch:
        with plain_form():
            forms = {"plain": second_round(Path(scratch, "plain"), *overrides, *PLAIN)}
        keep_freed_memory()
        forms["defaults"] = second_round(Path(scratch, "defaults"), f"network.compile={compiled}", *overrides)
        predictor = Predictor.load(Path(scratch, "defaults", "model.safetensors"))
        rates = {size: images_a_second(predictor, size) for size in (1, predictor.runtime.batch_size)}
    rows = []
    for name, (seconds, before, images) in forms.items():
        hours = (before + seconds * PAPER_IMAGES / images * PAPER_EPOCHS / cfg.pseudo_labels.tau) / 3600
        rows.append([name, f"{seconds:.1f}", f"{forms['plain'][0] / seconds:.2f}x", f"{hours:.2f}"])
    print(torch.cuda.get_device_name() if on_cuda else f"CPU, {torch.get_num_threads()} threads")
    print_table(["form", "s a round", "speed", f"projected hours, {PAPER_EPOCHS} epochs of {PAPER_IMAGES}"], rows)
    print_table(["batch", "images predicted a second"], [[size, round(rate)] for size, rate in rates.items()])


if __name__ == "__main__":
    main()
