"""Single operators that move, pool, reduce or resize, against LiteRT with XNNPACK on one thread.

LiteRT is timed on `invoke` alone, with its input in place. Ours is a whole `run`, which also
allocates its output.
"""

import statistics

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import luci_interp as li
from benchmarks.timing import interleaved
from tests.support.operands import Call, Fed, random

SPATIAL = [[0, 0], [1, 1], [1, 1], [0, 0]]
HALF_PIXEL = {"half_pixel_centers": True}
TO_INT32 = {"out": "int32", "output_type": li.DType.INT32}
TOKENS = Fed(np.arange(128) * 37 % 4000, "int32")


def pool(size, stride):
    sizes = {"filter_height": size, "filter_width": size}
    return {"padding": "same", "stride_h": stride, "stride_w": stride, **sizes}


# A tuple is the shape of an input.
CASES = [
    ("TRANSPOSE", [(1, 3, 224, 224), [0, 2, 3, 1]], {}),
    ("TRANSPOSE", [(1, 224, 224, 3), [0, 3, 1, 2]], {}),
    ("TRANSPOSE", [(1, 64, 56, 56), [0, 2, 3, 1]], {}),
    ("TRANSPOSE", [(1, 56, 56, 24), [0, 3, 1, 2]], {}),
    ("TRANSPOSE", [(1, 8, 56, 56), [0, 2, 3, 1]], {}),
    ("TRANSPOSE", [(1, 128, 8, 32), [0, 2, 1, 3]], {}),
    ("PAD", [(1, 224, 224, 3), SPATIAL], {}),
    ("PAD", [(1, 56, 56, 32), SPATIAL], {}),
    ("PAD", [(1, 64, 64, 24), [[0, 0], [0, 0], [0, 0], [0, 4]]], {}),
    ("MIRROR_PAD", [(1, 128, 128, 16), SPATIAL], {}),
    ("CONCATENATION", [(1, 56, 56, 24), (1, 56, 56, 40)], {"axis": 3}),
    ("CONCATENATION", [(1, 224, 224, 3), (1, 224, 224, 1)], {"axis": 3}),
    ("STRIDED_SLICE", [(1, 256, 256, 3), [0, 0, 0, 0], [1, 256, 256, 3], [1, 2, 2, 1]], {}),
    ("SLICE", [(1, 224, 224, 4), [0, 0, 0, 0], [1, 224, 224, 3]], {}),
    ("REVERSE_V2", [(1, 224, 224, 3), [3]], {}),
    ("DEPTH_TO_SPACE", [(1, 96, 96, 12)], {"block_size": 2}),
    ("SPACE_TO_DEPTH", [(1, 192, 192, 3)], {"block_size": 2}),
    ("GATHER", [(4000, 256), TOKENS], {}),
    ("MAX_POOL_2D", [(1, 112, 112, 64)], pool(3, 2)),
    ("MAX_POOL_2D", [(1, 64, 64, 24)], pool(2, 2)),
    ("MAX_POOL_2D", [(1, 96, 96, 8)], pool(2, 2)),
    ("MAX_POOL_2D", [(1, 20, 20, 128)], pool(5, 1)),
    ("AVERAGE_POOL_2D", [(1, 56, 56, 64)], pool(2, 2)),
    ("AVERAGE_POOL_2D", [(1, 28, 28, 96)], pool(3, 1)),
    ("MEAN", [(1, 7, 7, 1280), [1, 2]], {}),
    ("MEAN", [(1, 56, 56, 16), [1, 2]], {}),
    ("MEAN", [(1, 576, 7, 7), [2, 3]], {}),
    ("SUM", [(128, 768), [1]], {}),
    ("REDUCE_MAX", [(8400, 80), [1]], {}),
    ("ARG_MAX", [(1, 257, 257, 21), 3], TO_INT32),
    ("ARG_MAX", [(1, 256, 256, 2), 3], TO_INT32),
    ("ARG_MAX", [(1, 2304, 17), 1], TO_INT32),
    ("ARG_MAX", [(1, 32000), 1], TO_INT32),
    ("RESIZE_BILINEAR", [(1, 33, 33, 21), [257, 257]], {"align_corners": True}),
    ("RESIZE_BILINEAR", [(1, 24, 24, 64), [48, 48]], HALF_PIXEL),
    ("RESIZE_BILINEAR", [(1, 480, 640, 3), [224, 224]], HALF_PIXEL),
    ("RESIZE_NEAREST_NEIGHBOR", [(1, 20, 20, 128), [40, 40]], {}),
]


def calls(name, operands, options, dtype):
    rng = np.random.default_rng(0)
    type = li.TypeInfo(dtype, None if dtype == "float32" else 0.05)
    operands = [random(rng, item, type) if isinstance(item, tuple) else item for item in operands]
    call = Call(name, *operands, **options)
    inputs = call.inputs
    ours = li.Interpreter(call.model, threads=1)
    rival = Interpreter(model_content=call.model.to_bytes("tflite"), num_threads=1)
    rival.allocate_tensors()
    for port, array in zip(rival.get_input_details(), inputs, strict=True):
        rival.set_tensor(port["index"], array)
    return {"ours": lambda: ours.run(inputs), "LiteRT": rival.invoke}


def test_against_litert():
    print(f"\n{'':44}{'uint8: us':>12}{'LiteRT':>8}{'float32: us':>20}{'LiteRT':>8}")
    gains = []
    for name, operands, options in CASES:
        print(f"{name:24}{'x'.join(map(str, operands[0])):20}", end="")
        for dtype in ("uint8", "float32"):
            ours, rival = interleaved(calls(name, operands, options, dtype), 0.2).values()
            gains.append(rival / ours)
            print(f"{1e6 * ours:12.1f}{1e6 * rival:8.1f}{gains[-1]:7.1f}x", end="")
        print()
    print(f"Geometric mean: {statistics.geometric_mean(gains):.1f}x")
    assert statistics.geometric_mean(gains) >= 1.3
