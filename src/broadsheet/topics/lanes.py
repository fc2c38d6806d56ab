"""Eight floats that compiled kernels work on at once.

A compiler does not vectorise a running sum or a search, which is most of a Gibbs draw. These
operations are LLVM's portable vector instructions: AVX2 on x86, pairs of NEON registers on ARM.
They work only inside kernels, on contiguous float32 arrays, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from broadsheet.arrays import Array
from broadsheet.compiled import kernel

LANES = 8
GROUP = 4 * LANES
"""Rows are padded to a multiple of this, so that a loop can take four vectors a step."""

Lanes: TypeAlias = Any

loop = kernel(_nrt=False)
"""A kernel that allocates nothing, and so need not count references to its arrays."""
inlined = kernel(_nrt=False, forceinline=True)

_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_VECTOR, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)


def padded(count: int) -> int:
    return -(-count // GROUP) * GROUP


def aligned(*shape: int) -> Array:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    # The margins keep a processor that reads ahead out of another thread's memory.
    room = np.zeros(size + 1024, np.float32)
    start = 512 + -room.ctypes.data % 64 // 4
    return room[start : start + size].reshape(shape)


def widened(rows: Array) -> Array:
    """A padded and aligned copy of a matrix."""
    wide = aligned(len(rows), padded(rows.shape[1]))
    wide[:, : rows.shape[1]] = rows
    return wide


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _convert(context: Any, builder: Any, kind: str, value: Any, given: Any) -> Any:
    if kind == "array":
        return context.make_array(given)(context, builder, value).data
    if kind == "index":
        return context.cast(builder, value, given, types.intp)
    if given == _lanes:
        return value
    return _spread(builder, context.cast(builder, value, given, types.float32))


def _operation(result: Any, *kinds: str) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from kernels.

    Each argument arrives as its kind says: `array` as a pointer to the first element, `index` as
    an integer, and `lanes` as a vector, to which a number is spread.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(
                kinds, cgutils.unpack_tuple(builder, values[0]), *signature.args, strict=True
            )
            made = emit(builder, *(_convert(context, builder, *each) for each in given))
            return context.get_dummy_value() if result == types.none else made

        def declare(typing: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), generate

        declare.__name__, declare.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(declare)

    return define


def _numbers(numbers: Any) -> Any:
    return ir.Constant(_INTS, list(numbers))


def _spread(builder: Any, scalar: Any) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
    return builder.shuffle_vector(single, single, _numbers([0] * LANES))


def _address(builder: Any, array: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(array, [start]), _VECTOR.as_pointer())


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _reduce(builder: Any, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
    for step in (4, 2, 1):
        partners = _numbers(place ^ step for place in range(LANES))
        vector = combine(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, _INT(0))


@_operation(_lanes, "lanes")
def spread(builder: Any, number: Any) -> Any:
    """The number in every lane."""
    return number


@_operation(_lanes, "array", "index")
def load(builder: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + LANES]`. The array may also be of int32."""
    if array.type.pointee == _INT:
        address = builder.bitcast(builder.gep(array, [start]), _INTS.as_pointer())
        return builder.sitofp(builder.load(address, align=4), _VECTOR)
    return builder.load(_address(builder, array, start), align=4)


@_operation(types.none, "array", "index", "lanes")
def store(builder: Any, array: Any, start: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, start), align=4)


@_operation(_lanes, "array", "index", "index")
def increment(builder: Any, array: Any, place: Any, step: Any) -> Any:
    """`array.flat[place] += step`, in float32 or int32. Returns the vector that holds the place.

    It writes that whole vector, since a processor stalls when it loads a vector of which one
    element has just been stored.
    """
    number = array.type.pointee
    vector, name = ir.VectorType(number, LANES), f"unit_vectors_{number}"
    units = builder.module.globals.get(name)
    if units is None:
        identity = ir.ArrayType(vector, LANES)(
            [vector(row) for row in np.eye(LANES, dtype=int).tolist()]
        )
        units = cgutils.global_constant(builder.module, name, identity)
    unit = builder.load(builder.gep(units, [_INT(0), builder.and_(place, place.type(LANES - 1))]))
    start = builder.and_(place, place.type(-LANES))
    address = builder.bitcast(builder.gep(array, [start]), vector.as_pointer())
    old = builder.load(address, align=4)
    if number == _INT:
        new = builder.add(old, builder.mul(unit, _spread(builder, builder.trunc(step, _INT))))
    else:
        new = builder.fadd(old, builder.fmul(unit, _spread(builder, builder.sitofp(step, _FLOAT))))
    builder.store(new, address, align=4)
    return builder.sitofp(new, _VECTOR) if number == _INT else new


@_operation(_lanes, "array", "array", "index")
def gather(builder: Any, array: Any, places: Any, start: Any) -> Any:
    """`array[places[start : start + LANES]]`, for unsigned `places`."""
    vector = _VECTOR(None)
    for step in range(LANES):
        place = builder.load(builder.gep(places, [builder.add(start, start.type(step))]))
        value = builder.load(builder.gep(array, [builder.zext(place, start.type)]))
        vector = builder.insert_element(vector, value, _INT(step))
    return vector


@_operation(types.none, "array", "index")
def prefetch(builder: Any, array: Any, place: Any) -> None:
    """Ask for the cache line that holds `array.flat[place]`. Any place is safe."""
    address = builder.bitcast(builder.gep(array, [place]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])


@_operation(types.float32, "lanes", "index")
def lane(builder: Any, vector: Any, place: Any) -> Any:
    return builder.extract_element(vector, place)


@_operation(_lanes, "lanes", "lanes")
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return _larger(builder, a, b)


@_operation(_lanes, "lanes", "lanes")
def unless_tiny(builder: Any, vector: Any, least: Any) -> Any:
    """The vector, with 0 in the lanes below `least`."""
    return builder.select(builder.fcmp_ordered(">=", vector, least), vector, _VECTOR(None))


@_operation(types.float32, "lanes")
def total(builder: Any, vector: Any) -> Any:
    return _reduce(builder, builder.fadd, vector)


@_operation(types.float32, "lanes")
def peak(builder: Any, vector: Any) -> Any:
    return _reduce(builder, lambda a, b: _larger(builder, a, b), vector)


@_operation(_lanes, "lanes")
def running_sum(builder: Any, vector: Any) -> Any:
    # Place 8 is a zero. The first two steps stay within each half, where shuffles are quick.
    for earlier in ([8, 0, 1, 2, 8, 4, 5, 6], [8, 8, 0, 1, 8, 8, 4, 5], [8, 8, 8, 8, 3, 3, 3, 3]):
        shifted = builder.shuffle_vector(vector, _VECTOR(None), _numbers(earlier))
        vector = builder.fadd(vector, shifted)
    return vector


@_operation(_lanes, "lanes", "lanes", "lanes")
def tally(builder: Any, counts: Any, a: Any, b: Any) -> Any:
    """Add 1 to the lanes where `a <= b`. Start from `spread(0)`, and read with `tallied`."""
    hits = builder.sext(builder.fcmp_ordered("<=", a, b), _INTS)
    return builder.bitcast(builder.sub(builder.bitcast(counts, _INTS), hits), _VECTOR)


@_operation(types.int32, "lanes", "index")
def tallied(builder: Any, counts: Any, place: Any) -> Any:
    return builder.extract_element(builder.bitcast(counts, _INTS), place)


@_operation(types.intp, "lanes", "lanes")
def count_at_most(builder: Any, a: Any, b: Any) -> Any:
    """The number of lanes where `a <= b`."""
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
    return builder.ctpop(builder.zext(bits, cgutils.intp_t))


def _define_arithmetic(function: Any, instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(values, signature.args, strict=True)
        a, b = (_convert(context, builder, "lanes", *each) for each in given)
        return getattr(builder, instruction)(a, b, flags=["contract"])

    type_callable(function)(lambda context: lambda a, b: _lanes if _lanes in (a, b) else None)
    for operands in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
        lower_builtin(function, *operands)(generate)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@inlined
def exp(x: Lanes) -> Lanes:
    """`e ** x` for `x <= 0`, within 1e-5, and never below 1e-14."""
    x = maximum(x, -32) * (1 / 32)
    y = 1 / 120 + x * (1 / 720 + x * (1 / 5040))
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * y))))
    for _ in range(5):
        y = y * y
    return y


@inlined
def sigmoid(x: Lanes) -> Lanes:
    up, down = exp(0 - maximum(0 - x, 0)), exp(0 - maximum(x, 0))
    return up / (up + down)


@inlined
def softplus(x: Lanes) -> Lanes:
    """`log(1 + e ** x)`, by the series of atanh."""
    small = exp(0 - maximum(x, 0 - x))
    s = small / (2 + small)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11)))))
    return maximum(x, 0) + 2 * s * series
