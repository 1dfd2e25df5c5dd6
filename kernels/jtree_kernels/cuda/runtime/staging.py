"""Sending large host arrays at the speed of the bus, which reads only pinned memory by itself.

While the bus takes one piece, the team copies the next into pinned memory. One core copies more
slowly than the bus, so this is a kernel's parallel stage, in which no thread waits for the GIL.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from jtree_kernels.contract import Array
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.runtime.intrinsics import lesser, operation
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.team import Board, Team, run_jobs

_PIECES_PER_CHUNK = 4
_LINE = 64  # bytes of a cache line
_LEAST_COPIED = 2**17  # bytes that are worth a thread


@operation
def _stream_line(typing: Any, target: Any, source: Any) -> Any:
    """Between addresses, and past the caches: a plain store would first fetch the target's line."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        line = ir.VectorType(ir.IntType(64), _LINE // 8).as_pointer()
        to, origin = (builder.inttoptr(address, line) for address in arguments)
        store = builder.store(builder.load(origin, align=1), to, align=_LINE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.none(types.int64, types.int64), generate


@operation
def _finish_stores(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), generate


@inline
def _stream_lines(job: int, thread: int, target: int, source: int, size: int, n: int) -> None:
    for line in range(job * size, lesser((job + 1) * size, n)):
        _stream_line(target + _LINE * line, source + _LINE * line)
    _finish_stores()


@kernel
def _stream(board: Board, target: int, source: int, size: int, n_lines: int) -> None:
    run_jobs(board, -(-n_lines // size), _stream_lines, (target, source, size, n_lines))


def fill(target: Array, source: Array, team: Team) -> None:
    """Copy an array of any strides to as many bytes, in C order."""
    if not source.flags.c_contiguous:
        rows, row_bytes = target.view(source.dtype).reshape(source.shape), source[:1].nbytes
        size = team.job_size(len(source), _LEAST_COPIED // row_bytes, len(source))
        team.each_range(len(rows), size, lambda a, b: np.copyto(rows[a:b], source[a:b]))
        return
    source, address = source.reshape(-1).view(np.uint8), target.ctypes.data
    start = min(-address % _LINE, len(source))
    n_lines = (len(source) - start) // _LINE
    size, end = team.job_size(n_lines, _LEAST_COPIED // _LINE, n_lines), start + n_lines * _LINE
    _stream(team.board, address + start, source.ctypes.data + start, size, n_lines)
    target[:start], target[end:] = source[:start], source[end:]


class Staging:
    """Two pinned chunks, which CuPy's pool keeps for the next time. `close` must follow `send`."""

    def __init__(self, gpu: Gpu, chunk_bytes: int, n_threads: int) -> None:
        self._gpu, self._chunk_bytes, self._team = gpu, chunk_bytes, Team(n_threads)
        self._chunk = self._new_chunk()
        self._n_used = 0
        self._leaving: deque[tuple[Array, Any]] = deque()  # the other, and the end of its copies

    def _new_chunk(self) -> Array:
        pinned = self._gpu.cupy.cuda.alloc_pinned_memory(self._chunk_bytes)
        return np.frombuffer(pinned, np.uint8, self._chunk_bytes)

    def _room(self, n_bytes: int) -> Array:
        if self._n_used + n_bytes > self._chunk_bytes:
            self._leaving.append((self._chunk, self._gpu.cupy.cuda.get_current_stream().record()))
            if len(self._leaving) == 1:
                self._chunk = self._new_chunk()
            else:
                self._chunk, sent = self._leaving.popleft()
                sent.synchronize()
            self._n_used = 0
        start = self._n_used
        self._n_used += -(-n_bytes // _LINE) * _LINE
        return self._chunk[start : start + n_bytes]

    def send(self, address: int, array: Array) -> None:
        """In C order. The next array follows without a pause."""
        most, row_bytes = self._chunk_bytes // _PIECES_PER_CHUNK, array[:1].nbytes
        if row_bytes > most and array.ndim > 1:
            for index, row in enumerate(array):
                self.send(address + index * row_bytes, row)
            return
        n_rows = max(most // row_bytes, 1)
        for first in range(0, len(array), n_rows):
            rows = array[first : first + n_rows]
            piece = self._room(rows.nbytes)
            fill(piece, rows, self._team)
            self._gpu.send(address + first * row_bytes, piece)

    def close(self) -> None:
        self._gpu.synchronize()  # before the chunks go back to their pool
