"""Count what crosses the middle of the picture: python examples/loop_count.py faces 0"""

import sys

import edge_runtime
from edge_runtime.loop import CameraLoop, Event, Line, Settings


def report(event: Event) -> None:
    if event.type == "cross":
        print(f"{event.label} #{event.track_id} went {event.direction}: {event.total} so far")


model, source = sys.argv[1:]
settings = Settings(lines=(Line.parse("middle=0.5,0,0.5,1"),))
summary = CameraLoop(edge_runtime.load(model), source, settings).run(on_event=report)
print(summary.totals["lines"]["middle"])
