"""Timing and tables for the benchmarks."""

import gc
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def time_call(call: Callable[[], object], budget: float = 1.5, max_repeats: int = 31) -> float:
    """The median time of a call after a warm-up; a call over `budget` seconds is timed once."""
    times: list[float] = []
    while len(times) <= max_repeats and sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def time_interleaved(
    *calls: Callable[[], object], budget: float = 20, max_repeats: int = 9
) -> list[float]:
    """The time of each call. They are interleaved, so that host load affects all equally."""
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + budget
    while not rounds or (len(rounds) < max_repeats and time.perf_counter() < deadline):
        rounds.append([time_call(call, budget=0.3) for call in calls])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def run_in_subprocess(
    prepare: Callable[[], Callable[[], object]],
    timeout: float | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple:
    """Time the call that `prepare` returns once, in a forked process, on Linux.

    Gives the seconds, the megabytes by which the process's peak rose, and the call's result.
    """

    def get_peak_megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    def run_child() -> None:
        try:
            # A collection would copy every page that the parent's objects lie on.
            gc.freeze()
            call = prepare()
            before, start = get_peak_megabytes(), clock()
            result = call()
            sender.send((clock() - start, get_peak_megabytes() - before, result))
        except Exception as error:
            sender.send(error)

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=run_child)
    process.start()
    sender.close()
    response = receiver.recv() if receiver.poll(timeout) else TimeoutError(f"over {timeout:g} s")
    process.kill()
    if isinstance(response, Exception):
        raise response
    return response


def format_duration(elapsed: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)]:
        if elapsed >= size:
            return f"{float(f'{elapsed / size:.3g}'):g} {unit}"
    return f"{elapsed * 1e9:.0f} ns"


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]] = ()) -> None:
    """A Markdown table; `print_row` adds further rows as they are measured."""
    print()
    print_row(*header)
    print_row(*["---"] * len(header))
    for row in rows:
        print_row(*row)


def print_header() -> None:
    print_table(["job", "lambdafair", "peer", "peer's time", "speed-up", "target", "met"])


def compare_timings(job: str, elapsed: float, peers: dict[str, float], target: float) -> None:
    """A row against the fastest peer. A target of 0.5 allows twice the peer's time."""
    peer = min(peers, key=peers.__getitem__)
    ratio = peers[peer] / elapsed
    speed_up = f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.2f}x"
    met = "yes" if ratio >= target else "no"
    print_row(
        job,
        format_duration(elapsed),
        peer,
        format_duration(peers[peer]),
        speed_up,
        f"{target:.3g}x",
        met,
    )
