"""Says where a thread or a coroutine is, in the form of a traceback."""

import sys
import traceback
from typing import Any

_MAX_FRAMES = 20


def of_thread(ident: int | None) -> str:
    frame = sys._current_frames().get(ident or 0)
    return "".join(traceback.format_stack(frame, _MAX_FRAMES)).rstrip() if frame else ""


def of_coroutine(coroutine: Any, thread: int) -> str:
    """Follow what the coroutine awaits. A task's own stack stops at its first frame."""
    if coroutine.cr_running:
        return of_thread(thread)
    frames = []
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = coroutine.cr_await
    return "".join(traceback.StackSummary.extract(iter(frames[-_MAX_FRAMES:])).format()).rstrip()
