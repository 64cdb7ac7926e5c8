"""Timing a job, and its peak memory."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def seconds(job: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - began


def _measured(job: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    elapsed, peak = seconds(job, *arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return elapsed, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_own_process(job: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Seconds and peak GB. A process inherits its parent's peak, so large inputs are made through this too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, job, *arguments).result()
