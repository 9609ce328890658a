// Runs Programs on NumPy arrays, without the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include "runtime/program.h"

namespace luci {

// Called once, at import.
void prepare_calls();

// `inputs` and `outputs` are one array, or a list or tuple of them: dense, aligned, and of the
// ports' shapes and dtypes. try_run returns None where `run` would refuse or run out of memory.
pybind11::object try_run(Program& program, pybind11::handle inputs);
pybind11::list run(Program& program, pybind11::handle inputs);
void run_into(Program& program, pybind11::handle inputs, pybind11::handle outputs);
// Returns the outputs, and the seconds of each step.
pybind11::tuple run_timed(Program& program, pybind11::handle inputs);

// Waits for the Session's turn, and lets other Python threads run meanwhile.
void enter(Session& session);

}  // namespace luci
