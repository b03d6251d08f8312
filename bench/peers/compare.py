"""Times Spool, libtorch and JAX in turn on the same cores, and prints each speed-up beside its target."""

import argparse
import json
import os
import pathlib
import re
import subprocess
import sys
import time

HERE = pathlib.Path(__file__).resolve().parent
# On one thread. Eager is held against libtorch, and compiled against the faster of libtorch and JAX.
TARGETS = {
    "chain": (12, 2),
    "policy": (6, 4),
    "pinn": (3.5, 2),
    "lstm": (1.6, 1.8),
    "mlp": (1.25, 1.35),
    "cnn": (1.5, 1.8),
    "gpt": (1.2, 1.35),
    "pointwise": (1.2, 1.3),
}
TARGET_ON_MORE_THREADS = 1.2
# Keeps freed memory in the process, which makes libtorch up to 1.7 times as fast as its default.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


class Contest:
    def __init__(self, spool_bench: str, threads: int) -> None:
        self.spool_bench = spool_bench
        self.threads = threads
        self.peers = subprocess.check_output([HERE / "install"], text=True).strip()
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        os.environ["SPOOL_NUM_THREADS"] = str(threads)

    def command(self, entrant: str, workload: str) -> list[str]:
        if entrant == "libtorch":
            return [f"{self.peers}/peer_libtorch", str(self.threads), workload]
        if entrant == "jax":
            return [f"{self.peers}/jax/bin/python", str(HERE / "peer_jax.py"), workload]
        return [self.spool_bench, f"--benchmark_filter=^{workload}/{entrant}/", "--benchmark_format=json"]

    def microseconds(self, entrant: str, workload: str) -> float:
        is_peer = entrant in ("libtorch", "jax")
        environment = os.environ | (KEEP_MEMORY if is_peer else {})
        run = subprocess.run(self.command(entrant, workload), env=environment, text=True, capture_output=True)
        if run.returncode != 0:
            sys.exit(f"{workload}/{entrant}: {run.stderr}")
        if is_peer:
            return float(run.stdout.split()[1])
        (row,) = json.loads(run.stdout)["benchmarks"]
        if row.get("error_occurred"):
            sys.exit(f"{workload}/{entrant}: {row['error_message']}")
        return float(row["real_time"])

    def megabytes(self, entrant: str, workload: str) -> float:
        """The most resident memory that no file backs, of samples a millisecond apart."""
        most = 0
        with subprocess.Popen(self.command(entrant, workload), stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                if found := re.search(r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{process.pid}/status").read_text()):
                    most = max(most, int(found[1]))
                time.sleep(0.001)
        return most * 1024 / 1e6


def compare_memory(contest: Contest, workloads: list[str]) -> None:
    # What a program has on the smallest workload is that of its libraries.
    idle = {entrant: contest.megabytes(entrant, "chain") for entrant in ("libtorch", "eager", "compiled")}
    for workload in workloads:
        cells = [f"{entrant} {contest.megabytes(entrant, workload) - idle[entrant]:7.1f} MB" for entrant in idle]
        print(f"{workload:10}" + "  ".join(cells), flush=True)


def speed_ups(contest: Contest, workload: str, rounds: int) -> tuple[float, float]:
    entrants = ("libtorch", "eager", "jax", "compiled")
    times = [{entrant: contest.microseconds(entrant, workload) for entrant in entrants} for _ in range(rounds)]
    best = {entrant: min(row[entrant] for row in times) for entrant in entrants}
    print(f"{workload:10}" + "".join(f"{entrant} {us:9.1f} us  " for entrant, us in best.items()), end="")
    return best["libtorch"] / best["eager"], min(best["libtorch"], best["jax"]) / best["compiled"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spool_bench")
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(TARGETS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="each time is the best of this many")
    parser.add_argument("--memory", action="store_true", help="compare peak memory instead")
    args = parser.parse_intermixed_args()
    workloads = args.workloads or list(TARGETS)
    if not set(workloads) <= set(TARGETS) or min(args.threads, args.rounds) < 1:
        parser.error(f"the workloads are {' '.join(TARGETS)}, and --threads and --rounds must be positive")
    contest = Contest(args.spool_bench, args.threads)
    if args.memory:
        compare_memory(contest, workloads)
        return 0

    short = []
    for workload in workloads:
        ratios = speed_ups(contest, workload, args.rounds)
        for mode, ratio, on_one in zip(("eager", "compiled"), ratios, TARGETS[workload]):
            target = on_one if args.threads == 1 else TARGET_ON_MORE_THREADS
            print(f"| {mode} {ratio:5.2f}x of {target}x ", end="")
            if ratio < target:
                short.append(f"{workload}/{mode} {ratio:.2f}x")
        print(flush=True)
    print("short: " + ", ".join(short) if short else "every target met")
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
