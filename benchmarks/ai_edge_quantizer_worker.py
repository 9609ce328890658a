"""Usage: ai_edge_quantizer_worker.py MODEL SAMPLES.npy RECIPE OUTPUT

Quantizes with ai-edge-quantizer and prints the seconds that it took at its best. It runs in an
environment of its own, since that package pins its version of LiteRT.
"""

import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_quantizer import quantizer, recipe

model, samples, recipe_name, output = sys.argv[1:]
content = Path(model).read_bytes()
data = {"serving_default": [{"input": sample[None]} for sample in np.load(samples)]}

times = []
for threads in (1, 2, 1):
    start = time.perf_counter()
    worker = quantizer.Quantizer(bytearray(content), getattr(recipe, recipe_name)())
    ranges = worker.calibrate(data, num_threads=threads)
    result = worker.quantize(ranges, enable_progress_report=False)
    times.append(time.perf_counter() - start)
Path(output).write_bytes(result.quantized_model)
print(min(times))
