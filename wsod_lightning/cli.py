"""The `wsod` command. Each subcommand imports what it needs, so that `--help` and `score` never wait for PyTorch."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from wsod_lightning.errors import WsodError


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    try:
        args.run(args)
    except WsodError as error:
        print(f"wsod: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _predict(args: argparse.Namespace) -> None:
    from wsod_lightning.inference.predict_files import predict_files
    from wsod_lightning.inference.predictor import Predictor

    written, problems = predict_files(
        Predictor.load(args.model, args.device, args.allow),
        args.images,
        args.out,
        depth=args.depth,
        style=args.style,
        crf=args.crf,
        batch_size=args.batch_size,
    )
    print(f"Wrote {written} of {written + len(problems)} images to {args.out}")
    if problems:
        raise WsodError("\n  ".join(["These images were not written:", *problems]))


def _score(args: argparse.Namespace) -> None:
    from wsod_lightning.evaluation.scoring import score_folders

    result = score_folders(args.predictions, args.masks)
    if result.unscored:
        print(
            f"wsod: predictions without a mask, not scored: {len(result.unscored)}, such as {result.unscored[0]}",
            file=sys.stderr,
        )
    if args.json:
        print(json.dumps(result.metrics))
        return
    print(f"{'images':<12}{result.images}")
    for name, value in result.metrics.items():
        print(f"{name:<12}{value:.4f}")


def _export(args: argparse.Namespace) -> None:
    from wsod_lightning.inference.export import export

    difference = export(args.model, args.out, int8=args.int8, allow=args.allow)
    print(f"Wrote {args.out}. On the check's images its maps differ from PyTorch's by {difference:.2g} on average.")


def _label(args: argparse.Namespace) -> None:
    from wsod_lightning.pseudo_labels.zero_shot import label_folder

    labels = label_folder(args.images, args.out, args.vocabulary)
    print(f"Wrote {len(labels)} labels to {args.out}. They are model-labelled, by CLIP: check the least confident.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wsod", description="Salient object masks from a trained model. To train: python -m wsod_lightning"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    predict = commands.add_parser("predict", help="write a saliency map for each image")
    predict.set_defaults(run=_predict)
    predict.add_argument("model", type=Path, metavar="MODEL", help="a .safetensors or .onnx file")
    predict.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="image files, or folders of them")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets <name>.png for each image")
    predict.add_argument("--depth", type=Path, metavar="DIR", help="depth maps, or the depth file of a single image")
    predict.add_argument(
        "--style", choices=["soft", "binary", "cutout", "overlay"], default="soft", help="what to write (default: soft)"
    )
    predict.add_argument("--crf", action="store_true", help="snap the map to the photo's edges with a dense CRF")
    predict.add_argument("--device", default="auto", help="cpu, cuda, cuda:1, mps (default: a GPU if there is one)")
    predict.add_argument("--batch-size", type=_positive, default=8, metavar="N", help="images at a time (default: 8)")

    score = commands.add_parser("score", help="measure predicted maps against masks")
    score.set_defaults(run=_score)
    score.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of 8-bit maps")
    score.add_argument("masks", type=Path, metavar="MASKS", help="a folder of masks, or a dataset that has one")
    score.add_argument("--json", action="store_true", help="print one unrounded JSON object")

    export = commands.add_parser("export", help="convert a model to ONNX")
    export.set_defaults(run=_export)
    export.add_argument("model", type=Path, metavar="MODEL", help="a .safetensors file")
    export.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    export.add_argument("--int8", action="store_true", help="quantise the linear layers, for a transformer on a CPU")

    label = commands.add_parser("label", help="name each image's main object with CLIP")
    label.set_defaults(run=_label)
    label.add_argument("images", type=Path, metavar="IMAGES", help="a folder of images")
    label.add_argument("--out", type=Path, required=True, metavar="labels.csv")
    label.add_argument(
        "--vocabulary", type=Path, metavar="FILE", help="one category a line (default: everyday objects)"
    )

    for command in (predict, export):
        command.add_argument(
            "--allow", action="append", default=[], metavar="CLASS", help="let the model use a class of your own"
        )
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
