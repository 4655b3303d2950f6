"""Fields of a protobuf message, read from its bytes. Importing onnx for that takes half a second."""

from collections.abc import Iterator

# Protobuf's wire types. The other two have a fixed size in bytes.
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number that starts there, and where it ends. A byte holds seven bits, and the eighth asks for more."""
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")


def fields(message: bytes | memoryview, number: int) -> Iterator[memoryview]:
    """The strings, bytes or inner messages that have this field number. A broken message is a `ValueError`."""
    message, at = memoryview(message), 0
    while at < len(message):
        tag, at = _varint(message, at)
        field, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            at = _varint(message, at)[1]
        elif wire_type == _SIZED:
            size, at = _varint(message, at)
            if field == number:
                yield message[at : at + size]
            at += size
        elif wire_type in _FIXED_SIZES:
            at += _FIXED_SIZES[wire_type]
        else:
            raise ValueError(f"a field has the unknown wire type {wire_type}")


def joined(message: bytes | memoryview, number: int) -> bytes:
    """The content of a field that is there at most once."""
    return b"".join(fields(message, number))
