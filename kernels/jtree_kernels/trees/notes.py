"""Floats in as few bytes as they need, without loss: the part of a packed tree that no row reads.

A note's first byte holds, from its lowest bits up: how many bytes follow (3 bits), whether the
note is a whole number or else a difference from a guess (1), and the number's lowest 4 bits.
"""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import at, bit_length, bits_of, float_of, lesser, select
from jtree_kernels.runtime.jit import inline

LONGEST_NOTE = 9
_VERBATIM = 7  # in place of a length: the float's eight bytes follow
_WHOLE = 8
_LIMIT = 2**52  # 4 bits and six bytes


@inline
def write_note(notes: Array, position: int, number: float, guess: float) -> int:
    """Return the next note's position. There must be room for the longest."""
    if bits_of(number) == bits_of(guess) and guess == guess:  # as half of them are
        notes[position] = 0
        return position + 1
    bits, whole = bits_of(number), np.int64(lesser(abs(number), float(_LIMIT)))
    difference = bits - bits_of(guess)  # in units of the last place
    difference = (difference << 1) ^ (difference >> 63)  # its sign in the lowest bit
    difference = select((difference < 0) | (guess != guess), _LIMIT, difference)
    is_whole = (bits_of(float(whole)) == bits) & (whole < difference)
    payload, out = select(is_whole, whole, difference), at(notes, position)
    is_verbatim = payload >= _LIMIT
    n_bytes = (bit_length(payload) + 3) >> 3
    out[0] = select(is_verbatim, _VERBATIM, n_bytes + _WHOLE * is_whole + (payload << 4))
    rest = select(is_verbatim, bits, payload >> 4)
    for i in range(8):
        out[1 + i] = rest >> 8 * i
    return position + 1 + select(is_verbatim, 8, n_bytes)


@inline
def read_note(notes: Array, position: int, guess: float) -> tuple[float, int]:
    """The number and the next note's position, which lies past the end if the notes are cut off."""
    if position >= len(notes):
        return 0.0, len(notes) + 1
    head, rest = np.int64(notes[position]), 0
    n_bytes = select(head & 7 == _VERBATIM, 8, head & 7)
    for i in range(lesser(n_bytes, len(notes) - position - 1)):
        rest |= np.int64(notes[position + 1 + i]) << 8 * i
    payload = (rest << 4) + (head >> 4)
    near_guess = bits_of(guess) + ((payload >> 1) ^ -(payload & 1))
    bits = select(head & _WHOLE != 0, bits_of(float(payload)), near_guess)
    return float_of(select(n_bytes == 8, rest, bits)), position + 1 + n_bytes
