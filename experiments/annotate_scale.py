"""How the memory of `wsod annotate` grows with the number of photos, in all three formats, and a decision's cost.

The model is the tests' toy, which marks what is red, as an ONNX file: PyTorch's own memory would hide any growth.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from commands import WSOD, cost, repeated
from runs import print_table

from wsod_lightning.annotation.dataset import open_dataset
from wsod_lightning.annotation.decisions import Decision, decide
from wsod_lightning.annotation.exports import export
from wsod_lightning.data.files import list_files
from wsod_lightning.data.folders import image_folder
from wsod_lightning.inference.export import export as export_model
from wsod_lightning.inference.model_file import save_model

FORMATS = "--format", "coco", "--format", "yolo", "--format", "voc"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[500, 5000])
    args = parser.parse_args()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    sys.path.append(os.environ["PYTHONPATH"])
    from tests.inference.toys import THRESHOLD, Threshold

    rows = []
    for count in args.counts:
        with tempfile.TemporaryDirectory() as scratch:
            photos, model, out = (Path(scratch, name) for name in ("photos", "toy.onnx", "dataset"))
            repeated(list_files(image_folder(args.photos)).values(), count, photos / "object")
            save_model(Threshold(), weights := model.with_suffix(".safetensors"))
            export_model(weights, model, allow=[THRESHOLD])
            spent = cost(WSOD, "annotate", photos, "--model", model, *FORMATS, "--out", out)
            decide(out, ("object/0", "object"), Decision("rejected", "object"))
            dataset, start = open_dataset(out), time.process_time()
            export(dataset)
            rows.append([count, round(spent.megabytes), f"{time.process_time() - start:.1f}"])
    print_table(["photos", "peak MB", "CPU seconds to export a decision"], rows)


if __name__ == "__main__":
    main()
