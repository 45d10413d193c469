"""What NumPy gives for reductions over axes and windows."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.e2e.tensor.ops.movement_cases import padded, some_axes
from tests.e2e.tensor.ops.values import (
    INTEGERS,
    REALS,
    REFUSED,
    Case,
    any_shape,
    cases,
    cast,
    edges,
    limits,
    merge,
    mixed,
    plain,
    shapes,
    sprinkle,
    type_of,
    wide,
)

REDUCERS = {"sum": np.sum, "product": np.prod, "max": np.max, "min": np.min}


def operands(rng, name, shape, op):
    """A float product's or sum's overflow would depend on the order, so only NaN and inf go in."""
    if name in INTEGERS or op not in ("sum", "product"):
        return sprinkle(rng, plain(rng, name, shape), edges(name))
    x = plain(rng, name, shape)
    if op == "product":
        x = cast(np.sign(wide(x) + 0.1) * (1 + wide(x) / 64), name)
    if name in REALS and rng.random() < 0.3:
        x = sprinkle(rng, x, cast([np.nan, np.inf, -np.inf, 1, 1, 1], name))
    return x


def reduced_shapes(rng):
    """The last two are long enough for a tree with a ragged edge."""
    for shape in shapes(rng):
        yield shape, some_axes(rng, len(shape))
    yield (3, 0), [0]
    yield (2, 67, 3), [1]
    yield (1100,), None


@cases("all", "any", "sum", "product", "reduce_max", "reduce_min")
def over_axes(op, rng, name):
    kind = op.removeprefix("reduce_")
    widened = {"u8": "u32", "u16": "u32", "s8": "s32", "s16": "s32", "u64": "s64"}.get(name, name)
    result = {"all": "u8", "any": "u8", "sum": widened, "product": widened}.get(op, name)
    for shape, axes in reduced_shapes(rng):
        x, keep = operands(rng, name, shape, kind), bool(rng.integers(2))
        axis = None if axes is None else tuple(axes)
        if kind != op and (name not in REALS or any(shape[a] == 0 for a in axes or [])):
            yield Case([x], REFUSED, axes=axes)
            continue
        expected = (REDUCERS.get(kind) or getattr(np, op))(wide(x), axis, keepdims=keep)
        ulps = 0 if op != "product" else 1 if name in ("f16", "bf16") else 64
        yield Case([x], cast(expected, result), ulps, axes=axes, keep_axes=keep)


@cases("argmax", "argmin")
def searches(op, rng, name):
    for shape, axes in reduced_shapes(rng):
        x, axis = operands(rng, name, shape, op), axes[0] if axes else None
        length = x.size if axis is None else shape[axis]
        if name not in REALS or length == 0:
            yield Case([x], REFUSED, axis=axis)
            continue
        search = functools.partial(getattr(np, op), axis=axis, keepdims=axis is not None)
        yield Case([x], cast(search(wide(x)), "s32"), axis=axis, keep_axis=axis is not None)
        last = length - 1 - getattr(np, op)(np.flip(wide(x), axis), axis)
        yield Case([x], cast(last, "u16"), axis=axis, tie_break="high", type="u16")


def draw_windows(rng, shape, dilated=True):
    """The options, and the padding that they stand for."""
    dilations = rng.integers(1, 3 if dilated else 2, len(shape)).tolist()
    sizes = [
        int(rng.integers(1, (max(n, 1) - 1) // d + 2))
        for n, d in zip(shape, dilations, strict=True)
    ]
    spans = [(size - 1) * d for size, d in zip(sizes, dilations, strict=True)]
    pairs = [
        [low, max(int(rng.integers(3)), -low)] for low in rng.integers(-1, 3, len(shape)).tolist()
    ]
    named = {"valid": [[0, 0] for _ in shape], "same": [[s // 2, s - s // 2] for s in spans]}
    padding = ["valid", "same", pairs][rng.integers(3)]
    options = {
        "window_dimensions": sizes,
        "strides": rng.integers(1, 4, len(shape)).tolist(),
        "padding": padding,
        "window_dilations": dilations if dilated else None,
    }
    return options, [[*pair, 0] for pair in (pairs if padding is pairs else named[padding])]


def windows_of(x, value, options, config):
    """Each window's elements, along a new last axis."""
    dilations = options["window_dilations"] or [1] * x.ndim
    spans = [(n - 1) * d + 1 for n, d in zip(options["window_dimensions"], dilations, strict=True)]
    view = sliding_window_view(padded(x, value, config), spans)
    view = view[(*(slice(None, None, step) for step in options["strides"] + dilations), ...)]
    return view.reshape(*view.shape[: x.ndim], -1)


@cases("window_sum", "window_product", "window_max", "window_min")
def over_windows(op, rng, name):
    kind = op.removeprefix("window_")
    identity = {"sum": 0, "product": 1, "max": limits(name)[0], "min": limits(name)[1]}[kind]
    for shape in [(), any_shape(rng), any_shape(rng), (3, 50)]:
        x = operands(rng, name, shape, kind)
        options, config = draw_windows(rng, shape)
        if name not in REALS and kind in ("max", "min"):
            yield Case([x], REFUSED, **options)
            continue
        expected = REDUCERS[kind](windows_of(wide(x), identity, options, config), -1)
        ulps = 0 if kind != "product" else 1 if name in ("f16", "bf16") else 64
        yield Case([x], cast(expected, name), ulps, **options)
    if name in REALS:
        yield Case([plain(rng, name, (0, 4))], plain(rng, name, (0, 3)), window_dimensions=[1, 2])


@cases("window_scatter_max", "window_scatter_min")
def window_scatter(op, rng, name):
    search = np.argmax if op.endswith("max") else np.argmin
    for shape in [(), any_shape(rng), any_shape(rng), (3, 50)]:
        x, start = operands(rng, name, shape, op), plain(rng, name, ())
        options, config = draw_windows(rng, shape, dilated=False)
        windows = windows_of(wide(x), wide(start), options, config)
        source = plain(rng, rng.choice(REALS), windows.shape[:-1])
        if name not in REALS:
            yield Case([x, source, start], REFUSED, **options)
            continue
        places = windows_of(np.arange(x.size).reshape(shape), -1, options, config)
        result = merge(type_of(source), name)
        expected = np.full(x.size + 1, cast(start, result))
        for at in np.ndindex(source.shape):
            expected[places[at][::-1][search(windows[at][::-1])]] += cast(source[at], result)
        yield Case([x, source, start], expected[:-1].reshape(shape), **options)
    if name in REALS:
        x = plain(rng, name, (0, 4))
        yield Case([x, x[:, 1:], plain(rng, name, ())], x, window_dimensions=[1, 2])


def fold(windows, start):
    """Folds x - total, in which the order shows, along the last axis."""
    total = np.full(windows.shape[:-1], start)
    for x in np.moveaxis(windows, -1, 0):
        total = cast(wide(np.asarray(x)) - wide(total), type_of(total))
    return total


def through_vectors(function):
    """The same function with a step that is not elementwise."""
    return lambda x, *rest: function(x.reshape(1, 1).T.reshape(()), *rest)


@cases("map")
def mapped(_, rng, name):
    def double(x):
        return x + x

    for shape in shapes(rng):
        x = mixed(rng, name, shape)
        function = through_vectors(double) if x.size < 30 and rng.integers(2) else double
        yield Case([x], cast(wide(x) + wide(x), name), function=function)


@cases("reduce", "window_reduce")
def folded(op, rng, name):
    def subtract(x, total):
        return x - total

    for shape in [(), (2, 3), any_shape(rng), (2, 0) if op == "reduce" else (40,)]:
        x, start = mixed(rng, name, shape), plain(rng, name, ())
        if op == "reduce":
            axes = sorted(axis % x.ndim for axis in some_axes(rng, x.ndim))
            moved = np.moveaxis(x, axes, range(x.ndim - len(axes), x.ndim))
            kept = moved.shape[: x.ndim - len(axes)]
            windows = moved.reshape(*kept, int(np.prod(moved.shape[len(kept) :])))
            options = {"axes": axes[::-1]}
        else:
            options, config = draw_windows(rng, shape)
            windows = windows_of(x, start, options, config)
        function = through_vectors(subtract) if shape == (2, 3) else subtract
        yield Case([x, start], fold(windows, start), function=function, **options)
