"""What NumPy gives for the ops that make, move, index and reorder elements."""

import math

import numpy as np

from tests.e2e.tensor.ops.values import (
    DTYPES,
    INTEGERS,
    REALS,
    REFUSED,
    TYPES,
    Case,
    any_shape,
    cases,
    cast,
    merge,
    mixed,
    plain,
    shapes,
    type_of,
    wide,
)


def some_axes(rng, rank):
    """In any order, with some counted from the end."""
    axes = rng.permutation(rank)[: rng.integers(rank + 1)]
    return [int(axis - rank * rng.integers(2)) for axis in axes]


def tensors(rng, name, least_rank=0):
    return [mixed(rng, name, shape) for shape in shapes(rng, least_rank)]


def indices_below(rng, sizes, shape):
    return np.asarray(rng.integers(0, sizes, shape), DTYPES[rng.choice(INTEGERS)])


@cases("iota")
def iota(_, rng, name):
    for shape in [*shapes(rng), (3, 100)]:
        flat = np.arange(math.prod(shape)).reshape(shape)
        yield Case([], cast(flat, name), shape=shape, type=name)
        if shape:
            axis = int(rng.integers(-len(shape), len(shape)))
            yield Case([], cast(np.indices(shape)[axis], name), shape=shape, type=name, axis=axis)


@cases("eye")
def eye(_, rng, name):
    for shape in shapes(rng, 2):
        yield Case(
            [], cast(np.broadcast_to(np.eye(*shape[-2:]), shape), name), shape=shape, type=name
        )


@cases("copy", "from_binary", "to_binary", "bitcast")
def same_bytes(op, rng, name):
    for x in tensors(rng, name):
        raw = np.frombuffer(x.tobytes(), np.uint8)
        if op == "copy":
            yield Case([x], x)
        elif op == "from_binary":
            yield Case([raw], x.ravel(), type=name)
        elif op == "to_binary":
            yield Case([x], raw)
            yield Case([x], raw[: 3 * x.itemsize], limit=3)
        else:
            target = rng.choice([t for t in REALS if DTYPES[t].itemsize == min(x.itemsize, 8)])
            yield Case([x], x.view(DTYPES[target]) if name in REALS else REFUSED, type=str(target))


@cases("to_batched")
def to_batched(_, rng, name):
    for shape, size in [((7, 2), 3), ((6,), 3), ((1, 2, 2), 1), ((3, 0), 2)]:
        x = mixed(rng, name, shape)
        batches = [x.take(range(at, at + size), 0, mode="wrap") for at in range(0, len(x), size)]
        yield Case([x], batches, batch_size=size)
        yield Case([x], batches[: len(x) // size], batch_size=size, leftover="discard")


@cases("reshape")
def reshape(_, rng, name):
    for x in tensors(rng, name):
        yield Case([x], x.reshape(x.shape[::-1]), shape=x.shape[::-1])
        yield Case([x], x.reshape(1, x.size), shape=[1, "auto"])


@cases("squeeze")
def squeeze(_, rng, name):
    for x in tensors(rng, name):
        yield Case([x], x.squeeze())
        yield Case([x[None, ..., None]], x[None], axes=[-1])


@cases("transpose")
def transpose(_, rng, name):
    for x in [*tensors(rng, name), mixed(rng, name, (67, 45))]:
        axes = rng.permutation(x.ndim).tolist()
        yield Case([x], x.T)
        yield Case([x], x.transpose(axes), axes=axes)


@cases("broadcast")
def broadcast(_, rng, name):
    for x in tensors(rng, name):
        grown = tuple(3 if size == 1 else size for size in x.shape)
        yield Case([x], np.broadcast_to(x, (2, *grown)), shape=(2, *grown))
        last = (*grown, 20)
        yield Case([x], np.broadcast_to(x[..., None], last), shape=last, axes=range(x.ndim))


@cases("reverse")
def reverse(_, rng, name):
    for x in tensors(rng, name):
        axes = some_axes(rng, x.ndim)
        yield Case([x], np.asarray(np.flip(x)))
        yield Case([x], np.asarray(np.flip(x, axes)), axes=axes)


@cases("concatenate")
def concatenate(_, rng, name):
    for shape in shapes(rng, 1):
        axis = int(rng.integers(len(shape)))
        parts = [
            mixed(rng, part, (*shape[:axis], rng.integers(4), *shape[axis + 1 :]))
            for part in (name, rng.choice(TYPES), name)
        ]
        result = merge(name, type_of(parts[1]))
        yield Case(parts, np.concatenate([cast(x, result) for x in parts], axis), axis=axis)


def padded(x, value, config):
    for axis, (low, high, interior) in enumerate(config):
        x = np.moveaxis(x, axis, 0)
        length = max(len(x) + (len(x) - 1) * interior, 0)
        start, extra = max(low, 0), max(high, 0)
        spaced = np.full((start + length + extra, *x.shape[1:]), value, x.dtype)
        spaced[start : start + length : interior + 1] = x
        x = np.moveaxis(spaced[start - low : len(spaced) - extra + high], 0, axis)
    return x


@cases("pad")
def pad(_, rng, name):
    for x in tensors(rng, name) + tensors(rng, name):
        value = mixed(rng, rng.choice([name, rng.choice(TYPES)]), ())
        config = []
        for size in x.shape:
            low, interior = int(rng.integers(-3, 4)), int(rng.integers(3))
            length = max(size + (size - 1) * interior, 0)
            config.append([low, max(int(rng.integers(-3, 4)), -length - low), interior])
        result = merge(name, type_of(value))
        expected = padded(cast(x, result), cast(value, result), config)
        yield Case([x, value], expected, padding_config=config)


@cases("slice", "put_slice")
def slices(op, rng, name):
    for x in tensors(rng, name) + tensors(rng, name):
        lengths = [int(rng.integers(min(size, 1), size + 1)) for size in x.shape]
        starts = rng.integers(-2, 7, x.ndim).tolist()
        steps = rng.integers(1, 4 if op == "slice" else 2, x.ndim).tolist()
        clamped = np.clip(starts, 0, np.subtract(x.shape, lengths)).astype(int)
        block = (*map(slice, clamped, clamped + np.array(lengths, int), steps), ...)
        if op == "slice":
            yield Case([x], x[block], start_indices=starts, lengths=lengths, strides=steps)
        else:
            part = mixed(rng, rng.choice(TYPES), tuple(lengths))
            expected = cast(x, merge(name, type_of(part)))
            expected[block] = cast(part, type_of(expected))
            yield Case([x, part], expected, start_indices=starts)


@cases("take", "take_along_axis")
def take(op, rng, name):
    for count in (0, 1, 4, 9):
        x = mixed(rng, name, any_shape(rng))
        axis = int(rng.integers(x.ndim))
        along = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        shape = along if op == "take_along_axis" else () if count == 1 else (2, count)
        indices = indices_below(rng, x.shape[axis], shape)
        expected = np.asarray(getattr(np, op)(x, indices.astype(int), axis))
        yield Case([x, indices], expected, axis=axis - x.ndim)


@cases("gather", "indexed_add", "indexed_put")
def tuples_of_indices(op, rng, name):
    for outer in [(), (0,), (3,), (2, 3), (40,)]:
        x = mixed(rng, name, any_shape(rng))
        axes = sorted(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
        indices = indices_below(rng, [x.shape[axis] for axis in axes], (*outer, len(axes)))
        where = (*np.moveaxis(indices.astype(int), -1, 0), ...)
        gathered = np.moveaxis(x, axes, range(len(axes)))[where]
        if op == "gather":
            yield Case([x, indices], gathered, axes=axes)
            continue
        updates = plain(rng, rng.choice([name, rng.choice(TYPES)]), gathered.shape)
        expected = cast(x, merge(name, type_of(updates)))
        view = np.moveaxis(expected, axes, range(len(axes)))
        for at in np.ndindex(outer):
            place, update = tuple(indices[at].tolist()), cast(updates[at], type_of(expected))
            view[place] = view[place] + update if op == "indexed_add" else update
        yield Case([x, indices, updates], expected, axes=axes)


@cases("sort", "argsort")
def order(op, rng, name):
    for x in [*tensors(rng, name, 1), mixed(rng, name, (2, 77, 2)), plain(rng, name, (130,))]:
        axis = int(np.argmax(x.shape)) if x.size > 100 else int(rng.integers(x.ndim))
        direction = str(rng.choice(["asc", "desc"]))
        if name not in REALS:
            yield Case([x], REFUSED)
            continue
        if direction == "asc":
            places = np.argsort(wide(x), axis, stable=True)
        else:
            backwards = np.argsort(np.flip(wide(x), axis), axis, stable=True)
            places = x.shape[axis] - 1 - np.flip(backwards, axis)
        expected = np.take_along_axis(x, places, axis) if op == "sort" else cast(places, "s32")
        yield Case([x], expected, axis=axis, direction=direction)
    if name in REALS:
        x = mixed(rng, name, ())
        yield Case([x], x if op == "sort" else cast(0, "s32"))
