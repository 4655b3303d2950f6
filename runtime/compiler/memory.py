"""Tensors as arrays of addresses, so that reshaping, slicing and joining them costs nothing at run time."""

from dataclasses import dataclass
from math import prod

import numpy as np

from hystfmu.compiler.ir import Access, Buffer, Copy, Map, Run, Statement
from hystfmu.errors import EngineError

MAX_ELEMENTS = 2**24
MAX_RUNS = 64
_PAGE = 2**32


@dataclass(frozen=True)
class Tensor:
    """A value known only at run time. Each address is a buffer's number times `_PAGE` plus a place in it."""

    addresses: np.ndarray
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.addresses.shape


Operand = Tensor | np.ndarray


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


class Memory:
    """All buffers of one C file, and the block that statements now go to."""

    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self.statements: list[Statement] = []
        self._constants: dict[tuple[str, bytes], Buffer] = {}
        self.known: dict[object, Tensor] = {}

    def allocate(self, size: int, dtype: np.dtype, name: str = "") -> Buffer:
        if size > MAX_ELEMENTS:
            raise EngineError(
                f"a tensor of {size} elements is too large for the native engine: use engine='onnxruntime'"
            )
        self.buffers.append(Buffer(name or f"v{len(self.buffers)}", size, np.dtype(dtype)))
        return self.buffers[-1]

    def whole(self, buffer: Buffer, shape: tuple[int, ...]) -> Tensor:
        number = next(k for k in range(len(self.buffers) - 1, -1, -1) if self.buffers[k] is buffer)
        return Tensor((number * _PAGE + np.arange(buffer.size)).reshape(shape), buffer.dtype)

    def constant(self, values: np.ndarray) -> Buffer:
        key = (values.dtype.str, values.tobytes())
        if key not in self._constants:
            self._constants[key] = self.allocate(values.size, values.dtype)
            self._constants[key].values = values.ravel()
        return self._constants[key]

    def tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        flat = operand.ravel()
        if flat.size > 1 and flat.tobytes() == flat[:1].tobytes() * flat.size:
            return Tensor(
                np.broadcast_to(self.whole(self.constant(flat[:1]), ()).addresses, operand.shape), operand.dtype
            )
        return self.whole(self.constant(operand), operand.shape)

    def _affine(self, addresses: np.ndarray) -> Access | None:
        first = int(addresses.flat[0])
        corner = [tuple(int(axis == k) for axis in range(addresses.ndim)) for k in range(addresses.ndim)]
        strides = tuple(int(addresses[each]) - first if addresses.shape[k] > 1 else 0 for k, each in enumerate(corner))
        grids = np.ogrid[tuple(map(slice, addresses.shape))] if addresses.ndim else ()
        expected = first + sum(stride * grid for stride, grid in zip(strides, grids, strict=True))
        if addresses.min() // _PAGE != addresses.max() // _PAGE or (addresses != expected).any():
            return None
        return Access(self.buffers[first // _PAGE], first % _PAGE, strides)

    def access(self, operand: Operand, shape: tuple[int, ...], domain: tuple[int, ...]) -> Access:
        """The operand, broadcast to `shape` and seen as `domain`. It is first copied if its order is irregular."""
        tensor = self.tensor(operand)
        direct = self._affine(np.broadcast_to(tensor.addresses, shape).reshape(domain))
        if direct:
            return direct
        packed = self.packed(tensor)
        again = self._affine(np.broadcast_to(packed.addresses, shape).reshape(domain))
        return again or self.access(
            self.packed(Tensor(np.broadcast_to(packed.addresses, shape), tensor.dtype)), shape, domain
        )

    def packed(self, tensor: Tensor) -> Tensor:
        """The same values in a buffer of their own, in order."""
        key = (tensor.shape, tensor.addresses.tobytes())
        if key not in self.known:
            copy = self.copy(tensor, self.allocate(tensor.addresses.size, tensor.dtype))
            self.statements.append(copy)
            self.known[key] = self.whole(copy.out, tensor.shape)
        return self.known[key]

    def copy(self, operand: Operand, out: Buffer) -> Copy:
        addresses = self.tensor(operand).addresses.ravel()
        pages, places = (each.tolist() for each in np.divmod(addresses, _PAGE))
        one_buffer = min(pages) == max(pages)
        runs: list[Run] = []
        start = 0
        while start < len(places):
            if one_buffer and len(runs) > MAX_RUNS:
                return Copy(out, table=(self.buffers[pages[0]], self.constant(np.array(places, np.int32))))
            end = start + 1
            stride = places[end] - places[start] if end < len(places) and pages[end] == pages[start] else 0
            while end < len(places) and pages[end] == pages[start] and places[end] - places[end - 1] == stride:
                end += 1
            runs.append(Run(start, end - start, Access(self.buffers[pages[start]], places[start], (stride,))))
            start = end
        return Copy(out, runs)

    def map(self, op: str, dtype: np.dtype, *operands: Operand) -> Tensor:
        """An elementwise operation, done once however often it is asked for."""
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        domain = squeezed(shape)
        args = [self.access(each, shape, domain) for each in operands]
        return self._computed(op, dtype, args, domain, shape, reduces=False)

    def reduce(self, op: str, tensor: Tensor) -> Tensor:
        """Fold the last axis."""
        *outer, last = tensor.shape
        if last == 1:
            return Tensor(tensor.addresses[..., 0], tensor.dtype)
        domain = squeezed(tensor.shape)
        return self._computed(
            op, tensor.dtype, [self.access(tensor, tensor.shape, domain)], domain, tuple(outer), reduces=True
        )

    def _computed(
        self,
        op: str,
        dtype: np.dtype,
        args: list[Access],
        domain: tuple[int, ...],
        shape: tuple[int, ...],
        reduces: bool,
    ) -> Tensor:
        key = (op, dtype, domain, reduces, *args)
        if key not in self.known:
            out = self.allocate(prod(shape), dtype)
            self.statements.append(Map(out, op, args, domain, reduces))
            self.known[key] = self.whole(out, shape)
        return Tensor(self.known[key].addresses.reshape(shape), self.known[key].dtype)
