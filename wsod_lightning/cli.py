"""The `wsod` command. Each subcommand imports what it needs, so that `--help` and `score` never wait for PyTorch."""

import argparse
import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from wsod_lightning.errors import WsodError

_MARGIN = re.compile(r"-?\d[\d.]*(%|px)?")  # or what is meant as one
_MODEL_SUFFIXES = ".safetensors", ".onnx", ".ckpt", ".pt", ".pth"  # the Predictor refuses the last three
_READY = {Path("ready"): False, Path("ready-rgbd"): True}  # whether it is the one with depth


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:  # the reader has left, as `head` does
        for stream in sys.stdout, sys.stderr:  # or Python would fail again when it flushes them at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 141  # as after SIGPIPE


def _run(argv: Sequence[str]) -> int:
    try:
        args = _parser().parse_args(_bind_margin(argv))
        args.run(args)
    except WsodError as error:
        print(f"wsod: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        if error.filename is None:
            raise
        print(f"wsod: Cannot use {error.filename}: {error.strerror}. Check the path.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        print(end="", flush=True)
    return 0


def _bind_margin(argv: Sequence[str]) -> list[str]:
    """argparse would take whatever follows --crop for its margin, even a photo."""
    words = list(argv)
    for index, (word, following) in enumerate(pairwise(argv)):
        if word != "--crop":
            continue
        if not _MARGIN.fullmatch(following):
            words[index] = "--crop=0"
        elif Path(following).exists():
            raise WsodError(f"{following} is both a margin and a path. Write --crop={following} or ./{following}.")
    return words


def _predict(args: argparse.Namespace) -> None:
    from wsod_lightning.inference.predict_files import predict_files
    from wsod_lightning.inference.predictor import Predictor
    from wsod_lightning.inference.styles import Style

    crf = None
    if args.crf:  # its libraries are slow to import
        from wsod_lightning.pseudo_labels.crf import DenseCrf

        crf = DenseCrf()
    style = Style.of(
        args.style,
        background=args.background,
        crop=args.crop,
        largest=args.largest,
        keep_specks=args.keep_specks,
        crf=crf,
    )
    model, images = _model_and_images([args.first, *(args.images or [])])
    refine = False if args.crf else args.refine
    outcome = predict_files(
        Predictor.load(model, args.device, args.allow, refine, depth=_has_depth(args.depth, images), exact=args.exact),
        images,
        args.out,
        depth=args.depth,
        style=style,
        suffix=args.format and f".{args.format}",
        prompts=args.prompt,
        labels=args.labels,
        overwrite=args.overwrite,
        skip_existing=args.skip_existing,
        batch_size=args.batch_size,
    )
    skipped = f", and skipped {outcome.skipped} already there" if outcome.skipped else ""
    print(f"Wrote {outcome.written} of {outcome.written + len(outcome.problems)} images to {args.out}{skipped}")
    if empty := outcome.empty:
        print(f"wsod: {len(empty)} of them show no object, such as {min(empty)}.", file=sys.stderr)
    if outcome.problems:
        raise WsodError("\n  ".join(["These images were not written:", *dict.fromkeys(outcome.problems)]))


def _model_and_images(paths: list[Path]) -> tuple[Path | None, list[Path]]:
    """The first is the model if it is named as one, or is a run's folder, for which the Predictor has the remedy."""
    first, *others = paths
    if misplaced := next((path for path in others if path.suffix.lower() in _MODEL_SUFFIXES), None):
        raise WsodError(f"{misplaced} is a model, among the images. Name one model, before them.")
    is_run = any((first / name).exists() for name in ("model.safetensors", "run.json"))
    if first.suffix.lower() not in _MODEL_SUFFIXES and not is_run:
        if missing := next((path for path in paths if not path.exists()), None):  # before anything is fetched
            raise WsodError(f"There is no model, image or folder at {missing}. Check the path.")
        return None, paths
    if not others:
        raise WsodError(f"{first} is taken for the model, and no image follows it. Name image files, or folders.")
    return first, others


def _has_depth(given: Path | None, sources: Sequence[Path]) -> bool:
    """It chooses between the ready models."""
    from wsod_lightning.data.folders import depth_folder

    if given and not given.exists():
        raise WsodError(f"There is no depth map or folder at {given}. Check the path.")
    return bool(given) or all(source.is_dir() and depth_folder(source) for source in sources)


def _annotate(args: argparse.Namespace) -> None:
    from wsod_lightning.annotation.annotate import Request, annotate
    from wsod_lightning.data.files import list_files
    from wsod_lightning.data.folders import image_folder
    from wsod_lightning.inference.predictor import Predictor
    from wsod_lightning.labelling.tags import read_tags

    photos = list_files(image_folder(args.photos))
    words = dict.fromkeys(photos, args.prompt) if args.prompt else read_tags(args.photos, photos, args.labels)
    depth = _has_depth(args.depth, [args.photos])
    predictor = Predictor.load(args.model, args.device, args.allow, args.refine, depth=depth)
    options = {name: getattr(args, name) for name in ("labels", "depth", "model", "formats", "overwrite")}
    outcome = annotate(predictor, Request(args.photos, photos, words, args.out, tagged=not args.prompt, **options))
    entries, done = outcome.dataset.entries, len(outcome.dataset.samples)
    if not predictor.hears_words:
        print(f"wsod: {args.model} cannot hear a word, so each mask is its photo's salient object.", file=sys.stderr)
    print(
        f"Annotated {done} of {len(photos)} photos in {args.out}, as {' and '.join(outcome.dataset.formats)}"
        + (f"; {outcome.kept} were already done. " if outcome.kept else ". ")
        + f"Masks: {len(entries)}, of which {sum(not entry.found for entry in entries)} empty.\n"
        + f"They are model-labelled. Check the least confident: wsod review {shlex.quote(str(args.out))}"
    )
    if outcome.problems:
        raise WsodError("\n  ".join(["These photos were left out:", *outcome.problems]))


def _score(args: argparse.Namespace) -> None:
    from wsod_lightning.evaluation.scoring import score_folders

    result = score_folders(args.predictions, args.masks, args.object_values)
    if result.unscored:
        print(
            f"wsod: predictions without a mask, not scored: {len(result.unscored)}, such as {result.unscored[0]}",
            file=sys.stderr,
        )
    if args.json:
        print(json.dumps(result.metrics))
        return
    print(f"{'images':<14}{result.images}")
    for name, value in result.metrics.items():
        print(f"{name:<14}{value:.4f}")


def _check(args: argparse.Namespace) -> None:
    from wsod_lightning.runs.check import check_datasets

    findings = check_datasets(args.datasets, args.labels, args.object_values)
    # A file name need not be text that the terminal can encode.
    encoding = sys.stdout.encoding or "utf-8"
    print("\n\n".join(map(str, findings)).encode(encoding, "backslashreplace").decode(encoding))
    if count := sum(len(dataset.problems) for dataset in findings):
        raise WsodError(f"{count} problem{'s' * (count > 1)}, listed above.")


def _report(args: argparse.Namespace) -> None:
    from wsod_lightning.evaluation.report.write import PAGE, write_report

    report = write_report(args.runs, args.out, args.masks, args.metrics, args.show, args.object_values, args.overwrite)
    for note in report.notes:
        print(f"wsod: {note}", file=sys.stderr)
    print(f"Wrote {len(report.files)} files. Open {args.out / PAGE}")


def _export(args: argparse.Namespace) -> None:
    from wsod_lightning.inference.export import export, export_trained_parts
    from wsod_lightning.inference.ready_models import ready_model

    if args.model in _READY:
        args.model = ready_model(_READY[args.model])
    options = {"refine": args.refine, "allow": args.allow, "overwrite": args.overwrite}
    if args.half and not args.without:
        raise WsodError("--half is for a small .safetensors file. Add --without, or leave it out.")
    if args.without:
        if args.prompt:
            raise WsodError("A .safetensors file hears any word. Leave out --prompt, or --without.")
        export_trained_parts(args.model, args.out, args.without, half=args.half, **options)
        print(f"Wrote {args.out}. It needs {args.without} when it is opened.")
        return
    difference = export(args.model, args.out, int8=args.int8, prompts=args.prompt, **options)
    print(f"Wrote {args.out}. On the check's images its maps differ from PyTorch's by {difference:.2g} on average.")


def _label(args: argparse.Namespace) -> None:
    from wsod_lightning.labelling.zero_shot import label_folder

    labels = label_folder(args.images, args.out, args.vocabulary)
    print(f"Wrote {len(labels)} labels to {args.out}. They are model-labelled, by CLIP: check the least confident.")


def _review(args: argparse.Namespace) -> None:
    from wsod_lightning.annotation.review.serve import serve

    serve(args.folder, args.port, not args.no_browser, args.model, args.device, args.allow)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wsod", description="Salient object masks from a trained model. To train: python -m wsod_lightning"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    predict = commands.add_parser("predict", help="write a saliency map or a cut-out for each image")
    predict.set_defaults(run=_predict)
    predict.add_argument(
        "first", type=Path, metavar="[MODEL]", help="a .safetensors or .onnx file (default: the ready model)"
    )
    # Not nargs="*", with which argparse refuses an option between the model and the images.
    images = predict.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="image files, or folders")
    images.required = False
    predict.add_argument("--out", type=Path, required=True, metavar="PATH", help="a folder, or one image's file")
    predict.add_argument("--depth", type=Path, metavar="DIR", help="depth maps, or the depth file of a single image")
    predict.add_argument(
        "--style",
        choices=["soft", "binary", "cutout", "overlay"],
        help="what to write (default: soft; cutout with --background, --crop or --keep-specks)",
    )
    predict.add_argument("--background", metavar="COLOUR|IMAGE|blur", help="what to lay the cut-out on")
    predict.add_argument(
        "--crop", nargs="?", const=True, metavar="MARGIN", help="crop to the object, with a margin such as 20 or 5%%"
    )
    predict.add_argument("--largest", action="store_true", help="keep only the largest object")
    predict.add_argument("--keep-specks", action="store_true", help="keep faint specks far from any object")
    predict.add_argument("--format", choices=["png", "jpg", "webp"], help="of the files written (default: png)")
    existing = predict.add_mutually_exclusive_group()
    existing.add_argument("--skip-existing", action="store_true", help="leave the outputs that are already there")
    edges = predict.add_mutually_exclusive_group()
    edges.add_argument("--crf", action="store_true", help="draw the edges with a dense CRF, in place of the refiner")
    predict.add_argument("--exact", action="store_true", help="run PyTorch in float32, which is slower")
    predict.add_argument(
        "--batch-size", type=_positive, metavar="N", help="images at a time (default: 8; CUDA, 64; ONNX, 4 a core)"
    )

    annotate = commands.add_parser("annotate", help="make a training set, with a mask for each photo and word")
    annotate.set_defaults(run=_annotate)
    annotate.add_argument(
        "photos", type=Path, metavar="PHOTOS", help="a folder, with its own table or named subfolders"
    )
    annotate.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="gets masks, scores.csv and the exports"
    )
    annotate.add_argument(
        "--format",
        dest="formats",
        action="append",
        default=[],
        choices=["coco", "yolo", "voc"],
        help="may be repeated (default: coco)",
    )
    annotate.add_argument("--model", type=Path, metavar="FILE", help="one of your own (default: the ready model)")
    annotate.add_argument("--depth", type=Path, metavar="DIR", help="depth maps, for an RGB-D model")

    review = commands.add_parser("review", help="check and mend masks in the browser, least confident first")
    review.set_defaults(run=_review)
    review.add_argument("folder", type=Path, metavar="FOLDER", help="the --out of `wsod annotate`, or a run")
    review.add_argument("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)")
    review.add_argument("--no-browser", action="store_true", help="only print the page's address")
    review.add_argument("--model", type=Path, metavar="FILE", help="for the clicks (default: the folder's own)")
    review.add_argument("--device", default="auto", help="for that model: cpu, cuda, cuda:1, mps")

    score = commands.add_parser("score", help="measure predicted maps against masks")
    score.set_defaults(run=_score)
    score.add_argument("predictions", type=Path, metavar="PREDICTIONS", help="a folder of 8-bit maps, or one map")
    score.add_argument("masks", type=Path, metavar="MASKS", help="a folder of masks, a dataset, or one mask")
    score.add_argument("--json", action="store_true", help="print one unrounded JSON object")

    check = commands.add_parser("check", help="list the problems of datasets, and the images that they share")
    check.set_defaults(run=_check)
    check.add_argument("datasets", type=Path, nargs="+", metavar="DATASET", help="such as a training and a test set")
    check.add_argument("--labels", type=Path, metavar="FILE", help="a table in place of the first dataset's own")

    report = commands.add_parser("report", help="compare runs and saved maps in tables, figures and one page")
    report.set_defaults(run=_report)
    report.add_argument("runs", nargs="+", metavar="RUNS", help="runs, sweeps or folders of maps, as PATH or NAME=PATH")
    report.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets report.html, tables and figures")
    for option, metavar, purpose in [
        ("--masks", "DIR", "datasets to score maps on, as PATH or NAME=PATH, besides the runs' own test sets"),
        ("--metrics", "METRIC", "the table's columns (default: s_measure max_f max_e mae boundary_iou)"),
        ("--show", "IMAGE", "the images of the side-by-side figure (default: some from easy to hard)"),
    ]:
        report.add_argument(option, nargs="+", action="extend", default=[], metavar=metavar, help=purpose)

    export = commands.add_parser("export", help="convert a model to ONNX")
    export.set_defaults(run=_export)
    export.add_argument("model", type=Path, metavar="MODEL", help="a .safetensors file, `ready` or `ready-rgbd`")
    export.add_argument("--out", type=Path, required=True, metavar="FILE")
    form = export.add_mutually_exclusive_group()
    form.add_argument("--int8", action="store_true", help="quantise the linear layers, for a transformer on a CPU")
    form.add_argument("--without", metavar="NAME", help="write a small .safetensors file, less this pretrained DINOv2")
    export.add_argument("--half", action="store_true", help="with --without, store the weights in float16")
    export.add_argument(
        "--prompt", action="append", default=[], metavar="WORD", help="build in this word. Repeat it for several"
    )

    label = commands.add_parser("label", help="name each image's main object with CLIP")
    label.set_defaults(run=_label)
    label.add_argument("images", type=Path, metavar="IMAGES", help="a folder of images")
    label.add_argument("--out", type=Path, required=True, metavar="labels.csv")
    label.add_argument(
        "--vocabulary", type=Path, metavar="FILE", help="one category a line (default: everyday objects)"
    )

    for command in (predict, annotate):
        words = command.add_mutually_exclusive_group()
        words.add_argument(
            "--prompt", action="append", default=[], metavar="WORD", help="find this kind of object. May be repeated"
        )
        words.add_argument("--labels", type=Path, metavar="FILE", help="a table of each image's own words")
        command.add_argument("--device", default="auto", help="cpu, cuda, cuda:1, mps (default: a GPU if there is one)")
    for group in (edges, annotate, export):
        group.add_argument(
            "--refine",
            action=argparse.BooleanOptionalAction,
            help="draw the edges at full size with the learned refiner (default: if the model was trained with it)",
        )
    for command in (predict, annotate, review, export):
        command.add_argument(
            "--allow", action="append", default=[], metavar="CLASS", help="let the model use a class of your own"
        )
    for options in (existing, annotate, export, report):
        options.add_argument("--overwrite", action="store_true", help="also replace files that wsod did not write")
    for command in (score, check, report):
        command.add_argument(
            "--object-values",
            type=_values,
            default=(),
            metavar="N,N",
            help="the values that mean the object, in masks that hold numbers, such as trimaps",
        )
    return parser


def _values(text: str) -> tuple[int, ...]:
    if not all(value.strip().isdecimal() for value in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of whole numbers, such as 1,3")
    return tuple(map(int, text.split(",")))


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
