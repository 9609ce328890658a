"""Model files as the objects of LiteRT's generated schema: an independent reader and editor."""

import flatbuffers
from ai_edge_litert import schema_py_generated as schema


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def pack(model, identifier=b"TFL3"):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), identifier)
    return bytes(builder.Output())


def make(kind, **fields):
    """`make("Buffer", offset=16)` is a BufferT with that field set."""
    table = getattr(schema, kind + "T")()
    assert fields.keys() <= vars(table).keys()
    vars(table).update(fields)
    return table
