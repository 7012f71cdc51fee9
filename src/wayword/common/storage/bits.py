"""Pack a boolean array into a string that is short enough to store in JSON."""

from base64 import b64decode, b64encode

import numpy as np

from wayword.common.arrays import Bools


def packed_bits(flags: Bools) -> str:
    """Encode booleans as Base64, eight to a byte, with the first in the highest bit."""
    return b64encode(np.packbits(flags).tobytes()).decode()


def unpacked_bits(text: str, count: int) -> Bools:
    """Decode the first `count` booleans of a string from `packed_bits`."""
    return np.unpackbits(np.frombuffer(b64decode(text), dtype=np.uint8), count=count) > 0
