"""Parses a trace with Perfetto's published schema, checks its structure, and prints it as JSON."""

import json
import sys
from collections import Counter
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent


def main() -> None:
    trace = Trace.FromString(Path(sys.argv[1]).read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "some fields are not in the schema"

    names: dict[int, str] = {}
    counters: set[int] = set()
    depth: Counter[int] = Counter()
    latest: Counter[int] = Counter()
    tracks: dict[str, list[str | int]] = {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            track = packet.track_descriptor
            assert track.uuid not in names
            assert track.HasField("process") or track.parent_uuid in names
            names[track.uuid] = track.name or track.process.process_name
            if track.counter.unit == track.counter.UNIT_SIZE_BYTES:
                counters.add(track.uuid)
            continue
        event = packet.track_event
        uuid = event.track_uuid
        assert packet.timestamp >= latest[uuid]
        latest[uuid] = packet.timestamp
        assert (event.type == TrackEvent.TYPE_COUNTER) == (uuid in counters)
        assert all(note.name and note.WhichOneof("value") for note in event.debug_annotations)
        depth[uuid] += event.type == TrackEvent.TYPE_SLICE_BEGIN
        depth[uuid] -= event.type == TrackEvent.TYPE_SLICE_END
        assert depth[uuid] >= 0
        if event.type != TrackEvent.TYPE_SLICE_END:
            tracks.setdefault(names[uuid], []).append(event.name or event.counter_value)
    assert not any(depth.values()), "a slice never ends"
    print(json.dumps(tracks))


if __name__ == "__main__":
    main()
