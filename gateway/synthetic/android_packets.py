"""The fields we write of the Android packets that the `perfetto` package's trace builder has no classes for."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_SURFACE = {"cookie": 1, "token": 2, "display_frame_token": 3, "pid": 4, "layer_name": (5, "string")}
_DISPLAY = {"cookie": 1, "token": 2, "pid": 3}
#: Message, then field: its number if it is an integer, else its number and type. `*` marks a repeated field.
_MESSAGES: dict[str, dict[str, Any]] = {
    "Trace": {"packet": (1, "*Packet")},
    "Packet": {
        "timestamp": 8,
        "trusted_packet_sequence_id": 10,
        "heap_graph": (56, "HeapGraph"),
        "frame_timeline_event": (76, "FrameEvent"),
        "network_packet": (88, "NetworkPacket"),
    },
    "FrameEvent": {
        "expected_display_frame_start": (1, "Display"),
        "actual_display_frame_start": (2, "Display"),
        "expected_surface_frame_start": (3, "Surface"),
        "actual_surface_frame_start": (4, "Surface"),
        "frame_end": (5, "Display"),
    },
    "Display": _DISPLAY | {"present_type": 4, "on_time_finish": 5, "jank_type": 7, "prediction_type": 8},
    "Surface": _SURFACE | {"present_type": 6, "on_time_finish": 7, "jank_type": 9, "prediction_type": 10},
    "HeapGraph": {
        "pid": 1,
        "objects": (2, "*Object"),
        "field_names": (4, "*Name"),
        "roots": (7, "*Root"),
        "types": (9, "*Type"),
    },
    "Object": {
        "id": 1,
        "type_id": 2,
        "self_size": 3,
        "reference_field_id": (4, "*int64"),
        "reference_object_id": (5, "*int64"),
    },
    "Name": {"iid": 1, "str": (2, "string")},
    "Root": {"object_ids": (1, "*int64"), "root_type": 2},
    "Type": {"id": 1, "class_name": (3, "string"), "kind": 7},
    "NetworkPacket": {"direction": 1, "interface": (2, "string"), "length": 3, "uid": 4},
}
PAYLOADS = frozenset(name for name, field in _MESSAGES["Packet"].items() if isinstance(field, tuple))


@cache
def trace_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="android_packets.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, spec in fields.items():
            number, kind = spec if isinstance(spec, tuple) else (spec, "int64")
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            kind = kind.removeprefix("*")
            field.type = {"int64": field.TYPE_INT64, "string": field.TYPE_STRING}.get(kind, field.TYPE_MESSAGE)
            if kind in _MESSAGES:
                field.type_name = "." + kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Trace"))
