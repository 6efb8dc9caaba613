"""The refiner's way from coarse to fine, in ONNX Script: its loops depend on the data, so they cannot be traced.

Pictures are [1, C, H, W], but for the photo, which stays uint8 [H, W, 3] so that it is never copied whole.
"""

from onnxscript import BOOL, FLOAT, INT32, INT64, UINT8, graph, script
from onnxscript import opset20 as op

WORKING_AREA = 520_000.0  # pixels. The outline is placed at this size, or at the photo's own if under twice that
LONGEST_SIDE = 2048.0  # of that copy, for photos that are mere strips
ONE_PASS_AREA = 260_000  # smaller photos get one pass of the outline network, and others three
STRIDE = 16  # the outline network's last
TILE = 64
HALO = 8  # pixels that the detail network sees around a tile, and about as far as one pass may move the outline
FAINT = 0.02  # the networks leave a region empty where the rough map is no more than this

Photo, Logits, Alpha = UINT8["height", "width", 3], FLOAT[1, 1, "rows", "columns"], UINT8["height", "width"]


@script()
def outline(photo: FLOAT, rough: FLOAT) -> FLOAT:
    """Stands in for the network of this name, until `refiner_export` puts that in."""
    return op.Identity(rough)


@script()
def detail(photo: FLOAT, rough: FLOAT) -> FLOAT:
    """Likewise."""
    return op.Identity(rough)


@script()
def resize(picture: FLOAT, size: INT64) -> FLOAT:
    return op.Resize(picture, None, None, size, axes=[2, 3], mode="linear", antialias=1)


@script()
def resize_photo(photo: UINT8, size: INT64) -> UINT8:
    return op.Squeeze(
        op.Resize(op.Unsqueeze(photo, [0]), None, None, size, axes=[1, 2], mode="linear", antialias=1), [0]
    )


@script()
def as_picture(photo: UINT8, size: INT64) -> FLOAT:
    channels = op.Transpose(resize_photo(photo, size), perm=[2, 0, 1])
    return op.Cast(op.Unsqueeze(channels, [0]), to=FLOAT.dtype) / 255.0


@script()
def reduction(step: INT64, steps: INT64) -> INT64:
    """..., 4, 2, and 1 at the last step."""
    return op.Pow(op.Constant(value_int=2), steps - 1 - step)


@script()
def as_bytes(alpha: FLOAT) -> UINT8:
    return op.Cast(alpha * 255.0 + 0.5, to=UINT8.dtype)


@script()
def divide_up(size: INT64, divisor: INT64) -> INT64:
    return op.Div(size + divisor - 1, divisor)


@script()
def extend(picture: FLOAT, before: INT64, after: INT64) -> FLOAT:
    return op.Pad(picture, op.Concat(before, after, axis=0), None, [2, 3], mode="edge")


@script()
def window(values: UINT8, start: INT64, side: INT64, axes: INT64) -> UINT8:
    """A square of `values`, whose edge is repeated where the square juts out."""
    first, last = op.Max(start, 0), op.Min(start + side, op.Gather(op.Shape(values), axes))
    pads = op.Concat(first - start, start + side - last, axis=0)
    return op.Pad(op.Slice(values, first, last, axes), pads, None, axes, mode="edge")


@script()
def occupied(peaks: FLOAT) -> INT64:
    """Where a line's values above FAINT begin and end, in whole strides and with one to spare. Short if it has none."""
    flags = op.Cast(peaks > FAINT, to=INT32.dtype)
    ends = op.Cast(flags, to=INT64.dtype) * (op.Range(0, op.Size(peaks), 1) + 1)
    return op.Concat(op.Div(op.ArgMax(flags), STRIDE) - 1, divide_up(op.ReduceMax(ends), STRIDE) + 1, axis=0) * STRIDE


@script()
def outline_of_objects(photo: FLOAT, rough: FLOAT) -> FLOAT:
    """The network runs only on the box around them."""
    size = op.Shape(rough, start=2)
    rows = occupied(op.ReduceMax(rough, [0, 1, 3], keepdims=0))
    columns = occupied(op.ReduceMax(rough, [0, 1, 2], keepdims=0))
    corners = op.Concat(rows, columns, axis=0)
    first, last = op.Max(op.Gather(corners, [0, 2]), 0), op.Min(op.Gather(corners, [1, 3]), size)
    inside = outline(op.Slice(photo, first, last, [2, 3]), op.Slice(rough, first, last, [2, 3]))
    return op.Pad(inside, op.Concat(first, size - last, axis=0), None, [2, 3])


@script()
def place_outline(photo: UINT8, logits: FLOAT) -> UINT8:
    """Alpha of the size of `photo`. A pass at half the size reaches twice as far."""
    size = op.Shape(photo, end=2)
    passes = 1 + 2 * op.Cast(op.ReduceProd(size, keepdims=0) >= ONE_PASS_AREA, to=INT64.dtype)
    alpha = op.Sigmoid(resize(logits, size))
    for step in range(passes):
        pass_size = divide_up(size, reduction(step, passes))
        origin, spare = pass_size * 0, divide_up(pass_size, STRIDE) * STRIDE - pass_size
        picture, rough = as_picture(photo, pass_size), resize(alpha, pass_size)
        padded = outline_of_objects(extend(picture, origin, spare), extend(rough, origin, spare))
        alpha = op.Slice(padded, origin, pass_size, [2, 3])
    return as_bytes(alpha)


@script()
def refine_tile(photo: UINT8, rough: UINT8, corner: INT64, tile: INT64, factor: INT64) -> UINT8:
    halo, side = op.Constant(value_ints=[HALO] * 2), op.Constant(value_ints=[TILE + 2 * HALO] * 2)
    start = corner - halo
    picture = as_picture(window(photo, start * factor, side * factor, [0, 1]), side)
    alpha = detail(picture, op.Cast(window(rough, start, side, [2, 3]), to=FLOAT.dtype) / 255.0)
    return as_bytes(op.Slice(alpha, halo, halo + tile, [2, 3]))


@script()
def add_detail(photo: UINT8, smaller: UINT8, factor: INT64) -> UINT8:
    """Alpha at 1 / `factor` of the photo's size. Only tiles that are neither all 0 nor all 255 are worked on."""
    size = divide_up(op.Shape(photo, end=2), factor)
    tile = op.Min(size, TILE)  # or a strip would be padded to many times its area
    grid = divide_up(size, tile)
    rough = extend(resize(smaller, size), size * 0, grid * tile - size)

    sparse = extend(op.Slice(rough, [0, 0], grid * tile, [2, 3], [2, 2]), [0, 0], [1, 1])
    extremes = op.MaxPool(
        op.Concat(sparse, op.BitwiseNot(sparse), axis=1),
        kernel_shape=[TILE // 2 + HALO] * 2,
        strides=[TILE // 2] * 2,
        pads=[HALO // 2] * 2 + [TILE // 2] * 2,
    )
    mixed = op.Slice(op.ReduceMin(extremes, [0, 1], keepdims=0), [0, 0], grid)
    # The first tile is taken whatever it holds, because ONNX Runtime warns of a loop that never runs.
    places = op.Transpose(op.NonZero(op.ScatterND(mixed, op.Unsqueeze(size * 0, [0]), op.Cast([1], to=UINT8.dtype))))

    @graph()
    def each_tile(index: INT64, go_on: BOOL):  # type: ignore[no-untyped-def]  # it would pass for the outer one's
        return op.Identity(go_on), refine_tile(photo, rough, op.Gather(places, index) * tile, tile, factor)

    refined = op.Loop(op.Size(places) / 2, None, body=each_tile)
    rows_of_tiles = op.Reshape(rough, op.Reshape(op.Transpose(op.Reshape(op.Concat(grid, tile, axis=0), [2, 2])), [4]))
    tiles = op.Transpose(rows_of_tiles, perm=[0, 2, 1, 3])
    tiles = op.ScatterND(tiles, places, op.Reshape(refined, op.Concat([-1], tile, axis=0)))
    joined = op.Reshape(op.Transpose(tiles, perm=[0, 2, 1, 3]), op.Shape(rough))
    return op.Slice(joined, [0, 0], size, [2, 3])


@script()
def refine(photo: Photo, logits: Logits) -> Alpha:
    size = op.Cast(op.Shape(photo, end=2), to=FLOAT.dtype)
    excess = op.Max(
        op.Sqrt(op.ReduceProd(size, keepdims=0) / WORKING_AREA), op.ReduceMax(size, keepdims=0) / LONGEST_SIDE
    )
    levels = op.Cast(op.Round(op.Log(op.Max(excess, 1.0)) / op.Log(2.0)), to=INT64.dtype)
    working_size = op.Cast(op.Ceil(op.Where(levels > 0, size / excess, size)), to=INT64.dtype)
    refined = place_outline(resize_photo(photo, working_size), logits)
    for level in range(levels):
        refined = add_detail(photo, refined, reduction(level, levels))
    alpha = op.Squeeze(refined, [0, 1])
    return alpha  # noqa: RET504, as the output takes this name
