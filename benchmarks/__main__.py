"""Print the speed table: ``python -m benchmarks [TOPIC ...]``, where ``speed_TOPIC.py`` yields the rows."""

import importlib
import sys
from pathlib import Path


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def main(topics: list[str]) -> None:
    every_topic = sorted(
        path.stem.removeprefix("speed_") for path in Path(__file__).parent.glob("speed_*.py")
    )
    for topic in topics or every_topic:
        print(f"\n## {topic.capitalize()}\n")
        print("| Job | ctlung | Peer | Peer's time | Ratio |\n|---|--:|---|--:|--:|")
        for row in importlib.import_module(f"benchmarks.speed_{topic}").rows():
            peer = ["", "", ""]
            if row.peer_seconds is not None:
                peer = [row.peer, duration(row.peer_seconds), f"{row.peer_seconds / row.seconds:.1f}"]
            print("| " + " | ".join([row.job, duration(row.seconds), *peer]) + " |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
