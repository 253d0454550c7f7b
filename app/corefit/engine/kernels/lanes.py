"""Explicit SIMD values for kernels whose inner loops must stay in registers.

LLVM splits a vector across whatever registers the CPU has, so this runs anywhere. `Narrow`
holds NARROW float32 values, `Words` as many int32 values, and `Wide` holds WIDE float64 values.
Offsets count elements of a C-ordered array of any shape, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Four accumulators of this width fill half of the CPU's vector registers.
NARROW = 64 if "+avx512f" in _FEATURES else 16
WIDE = 8
# The words that one instruction takes in `byte_products`, where the CPU has one.
_NATIVE_WORDS = 16 if "+avx512vnni" in _FEATURES else 8 if "+avxvnni" in _FEATURES else 0
HAS_BYTE_PRODUCTS = _NATIVE_WORDS > 0
_INT = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any, count: int) -> None:
        self.scalar, self.count = scalar, count
        super().__init__(f"Lanes({scalar}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        scalar = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


_NARROW, _WIDE = Lanes(types.float32, NARROW), Lanes(types.float64, WIDE)
_WORDS = Lanes(types.int32, NARROW)
_LANES_OF = {lanes.scalar: lanes for lanes in (_NARROW, _WIDE, _WORDS)}


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn `emit(context, builder, signature, *values)` into a function that kernels can call."""

    def declare(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = cgutils.unpack_tuple(builder, packed[0])
            return emit(context, builder, signature.args[0], *values)

        def typing(_: Any, *arguments: Any) -> Any:
            return result(*arguments)(types.StarArgTuple(arguments)), generate

        typing.__name__ = emit.__name__
        declared: Callable[..., Any] = intrinsic(typing)
        return declared

    return declare


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


def _splat(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, count), None))


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, **flags)


def _picked(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    picks = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, picks)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


@_operation(lambda *_: _NARROW)
def narrow(context: Any, builder: Any, kinds: Any, value: Any) -> Any:
    """Repeat a number in every lane."""
    return _splat(builder, context.cast(builder, value, kinds[0], types.float32), NARROW)


@_operation(lambda *_: _WIDE)
def wide(context: Any, builder: Any, kinds: Any, value: Any) -> Any:
    """Repeat a number in every lane."""
    return _splat(builder, context.cast(builder, value, kinds[0], types.float64), WIDE)


@_operation(lambda *_: _WORDS)
def words(context: Any, builder: Any, kinds: Any, value: Any) -> Any:
    """Repeat an integer in every lane."""
    return _splat(builder, context.cast(builder, value, kinds[0], types.int32), NARROW)


@_operation(lambda array, _: _LANES_OF[array.dtype])
def load(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Read the lanes that suit the array's type."""
    count = _LANES_OF[kinds[0].dtype].count
    address, vector = _address(context, builder, kinds[0], array, offset, count)
    return builder.load(address, align=4, typ=vector)


@_operation(lambda *_: _WIDE)
def load_some(context: Any, builder: Any, kinds: Any, array: Any, offset: Any, count: Any) -> Any:
    """Read up to `count` values of either float type as a Wide, with zeros after them."""
    address, vector = _address(context, builder, kinds[0], array, offset, WIDE)
    positions = ir.Constant(ir.VectorType(_INT, WIDE), list(range(WIDE)))
    wanted = builder.icmp_signed("<", positions, _splat(builder, builder.trunc(count, _INT), WIDE))
    name = f"llvm.masked.load.{_suffix(vector)}.p0"
    values = _call(builder, name, vector, address, _INT(4), wanted, ir.Constant(vector, None))
    doubles = context.get_value_type(_WIDE)
    return values if vector == doubles else builder.fpext(values, doubles)


@_operation(lambda *_: types.void)
def store(context: Any, builder: Any, kinds: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write every lane. A Wide is rounded to fit a float32 array."""
    address, vector = _address(context, builder, kinds[0], array, offset, kinds[2].count)
    builder.store(lanes if lanes.type == vector else builder.fptrunc(lanes, vector), address, 4)
    return context.get_dummy_value()


@_operation(lambda *_: types.void)
def prefetch(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """Start fetching a cache line that will be read soon. The offset may be past the end."""
    address, _ = _address(context, builder, kinds[0], array, offset, WIDE)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))
    return context.get_dummy_value()


@_operation(lambda first, *_: first)
def minus(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@_operation(lambda first, *_: first)
def times(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@_operation(lambda first, *_: first)
def over(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_operation(lambda lanes: lanes)
def root(context: Any, builder: Any, kinds: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.sqrt.{_suffix(lanes.type)}", lanes.type, lanes)


@_operation(lambda lanes: lanes)
def rounded(context: Any, builder: Any, kinds: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.rint.{_suffix(lanes.type)}", lanes.type, lanes)


@_operation(lambda first, *_: first)
def times_plus(context: Any, builder: Any, kinds: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a · b + c."""
    return _call(builder, f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)


@_operation(lambda *_: types.float64)
def product_error(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    """Return exactly what rounding takes from a · b, for two plain floats."""
    return _call(builder, "llvm.fma.f64", a.type, a, b, builder.fneg(builder.fmul(a, b)))


@_operation(lambda first, *_: first)
def if_less(context: Any, builder: Any, kinds: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Take `yes` in the lanes where a < b, and `no` in the others."""
    return builder.select(builder.fcmp_ordered("<", a, b), yes, no)


@_operation(lambda *_: types.uint64)
def less_bits(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane where a < b."""
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, ir.IntType(64))


@_operation(lambda *_: types.int64)
def lowest_bit(context: Any, builder: Any, kinds: Any, bits: Any) -> Any:
    return builder.cttz(bits, cgutils.true_bit)


@_operation(lambda *_: _WORDS)
def with_byte(context: Any, builder: Any, kinds: Any, packed: Any, lanes: Any) -> Any:
    """Shift each word down a byte, and put a whole number from −128 to 127 on top, plus 128."""
    eight, top, offset = (_splat(builder, _INT(value), NARROW) for value in (8, 24, 128))
    byte = builder.add(builder.fptosi(lanes, packed.type), offset)
    return builder.or_(builder.lshr(packed, eight), builder.shl(byte, top))


@_operation(lambda *_: _WORDS)
def byte_products(context: Any, builder: Any, kinds: Any, a: Any, b: Any, sums: Any) -> Any:
    """Add to each sum the four products of a's unsigned bytes with b's signed ones."""
    if not HAS_BYTE_PRODUCTS:  # right anywhere, but no faster than floats
        as_bytes, as_words = (ir.VectorType(kind, 4 * NARROW) for kind in (ir.IntType(8), _INT))
        a, b = (builder.bitcast(value, as_bytes) for value in (a, b))
        products = builder.mul(builder.zext(a, as_words), builder.sext(b, as_words))
        for byte in range(4):
            picked = _picked(builder, products, products, range(byte, 4 * NARROW, 4))
            sums = builder.add(sums, picked)
        return sums
    name, parts = f"llvm.x86.avx512.vpdpbusd.{32 * _NATIVE_WORDS}", []
    for start in range(0, NARROW, _NATIVE_WORDS):
        lanes = range(start, start + _NATIVE_WORDS)
        values = [_picked(builder, value, value, lanes) for value in (sums, a, b)]
        parts.append(_call(builder, name, values[0].type, *values))
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [_picked(builder, parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
    return parts[0]


@_operation(lambda *_: _NARROW)
def as_narrow(context: Any, builder: Any, kinds: Any, integers: Any) -> Any:
    return builder.sitofp(integers, context.get_value_type(_NARROW))


@_operation(lambda lanes: lanes.scalar)
def total(context: Any, builder: Any, kinds: Any, lanes: Any) -> Any:
    """Add up the lanes."""
    scalar = lanes.type.element
    name = f"llvm.vector.reduce.fadd.{_suffix(lanes.type)}"
    return _call(builder, name, scalar, scalar(-0.0), lanes, fastmath=("reassoc",))


@_operation(lambda *_: types.void)
def turn(
    context: Any, builder: Any, kinds: Any, rows: Any, start: Any, step: Any, out: Any, to: Any
) -> Any:
    """Transpose a float32 block of WIDE × WIDE values.

    Its rows lie `step` apart from `start`, and its columns are written NARROW apart from `to`.
    """
    vectors = []
    for row in range(WIDE):
        offset = builder.add(start, builder.mul(step, step.type(row)))
        address, vector = _address(context, builder, kinds[0], rows, offset, WIDE)
        vectors.append(builder.load(address, align=4, typ=vector))
    half = WIDE // 2
    picks = [
        ir.Constant(ir.VectorType(_INT, WIDE), [base + i // 2 + i % 2 * WIDE for i in range(WIDE)])
        for base in (0, half)
    ]
    for _ in range(half.bit_length()):  # log2(WIDE) perfect shuffles make a transpose
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(a, b, pick) for a, b in pairs for pick in picks]
    for column, values in enumerate(vectors):
        offset = builder.add(to, to.type(column * NARROW))
        builder.store(values, _address(context, builder, kinds[3], out, offset, WIDE)[0], 4)
    return context.get_dummy_value()
