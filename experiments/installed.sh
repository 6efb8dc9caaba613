#!/usr/bin/env bash
# Installs the package from a wheel, and then from this repository's git URL (its last commit), each in a new
# environment outside the checkout. In each it runs the demo, a sweep and every `wsod` command but `review`.
#
#     experiments/installed.sh [OVERRIDE...]    # for the demo, such as data.scenes.train=12 trainer.max_epochs=1
#
# SOURCES=wheel or SOURCES=git runs one of the two. PYTHON names another interpreter than that of .python-version.
# After a failure the folder is kept.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'echo "Failed. Its files are in $work" >&2' EXIT
unset PYTHONPATH
export WSOD_CACHE_DIR=$work/cache WANDB_MODE=offline

install() {
    "${PYTHON:-python$(cat "$checkout/.python-version")}" -m venv venv
    local package
    case $1 in
        wheel)
            venv/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
            package=$(echo dist/*.whl)
            ;;
        git) package=git+file://${checkout// /%20} ;;
        *) echo "SOURCES takes wheel and git, not $1" >&2 && exit 2 ;;
    esac
    venv/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$package"
    venv/bin/python -c 'import sys, wsod_lightning; assert wsod_lightning.__file__.startswith(sys.prefix)'
}

exercise() {
    python -m wsod_lightning +experiment=demo run_dir=demo "$@"
    local scenes
    scenes=$(echo "$WSOD_CACHE_DIR"/scenes-*)
    python -m wsod_lightning +experiment=demo +sweep=modality run_dir=sweep \
        data.scenes.train=8 data.scenes.test=4 data.min_epoch_images=0 trainer.max_epochs=2

    wsod --help
    wsod check "$scenes/demo-train" "$scenes/demo-test"
    wsod predict demo/model.safetensors "$scenes/demo-test" --out maps
    wsod score maps "$scenes/demo-test"
    wsod export demo/model.safetensors --out model.onnx --int8
    wsod predict model.onnx "$scenes/demo-test" --out cutouts --style cutout
    wsod predict model.onnx "$scenes/demo-test" --out crf --crf
    wsod predict "$scenes/demo-test/RGB" --prompt cup --out cups
    wsod annotate "$scenes/demo-train" --out dataset
    wsod label "$scenes/demo-test" --out labels.csv
    wsod report sweep --out report
    test -s report/report.html
}

for source in ${SOURCES:-wheel git}; do
    mkdir "$work/$source"
    (
        cd "$work/$source"
        set -x
        install "$source"
        PATH=$PWD/venv/bin:$PATH exercise "$@"
    )
    rm -rf "${work:?}/$source" "$WSOD_CACHE_DIR"
    echo "Installed from $source, the demo, a sweep and the commands work."
done
trap - EXIT
rmdir "$work"
