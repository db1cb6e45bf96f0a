"""The default loop's counts on two of Intel's sample videos, beside the true ones.

    python benchmarks/loop_counts.py objects VIDEOS

The true counts are model-labelled, from sheets of every 14th frame of the people and every 6th of the cars. Six people
come in from below one after another, stand at a table, and leave to the right. Two cars drive up, and two down.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import edge_runtime
from edge_runtime.loop import CameraLoop, Line, Settings, Zone

# Each clip's class, line and zone, then its true objects, crossings forward and backward, and entries.
CLIPS = {
    "one-by-one-person-detection.mp4": ("person", "0.8,0,0.8,1", "0.45,0.1,0.75,0.8", (6, 6, 0, 6)),
    "car-detection.mp4": ("car", "0,0.5,1,0.5", "0,0.4,1,0.6", (4, 2, 2, 4)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("videos", type=Path)
    parser.add_argument("--events", action="store_true", help="print them too")
    args = parser.parse_args()
    detector, wrong = edge_runtime.load(args.model), 0
    for name, (label, line, zone, truth) in CLIPS.items():
        events, settings = [], Settings(lines=(Line.parse(line),), zones=(Zone.parse(zone),))
        summary = CameraLoop(detector, args.videos / name, settings).run(on_event=events.append)
        for event in events if args.events else ():
            print(event.frame, event.type, event.label, event.track_id, event.zone or event.direction or "", event.xyxy)
        tracks = Counter({event.track_id: event.label for event in events}.values())  # by the class that each ended as
        totals = summary.by_class[label]
        counted = (tracks[label], *totals["lines"]["line"].values(), totals["zones"]["zone"])
        wrong += counted != truth
        print(f"{label}: objects, forward, backward, entries {counted}; true {truth}")
        print(f"  all classes: {dict(tracks)}, {summary.totals}")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
