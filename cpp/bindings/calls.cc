#include "bindings/calls.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <array>
#include <iterator>
#include <memory>

namespace py = pybind11;

namespace luci {
namespace {

using Ports = std::vector<Program::Port>;

// Filled at import and never released, so that nothing is left to destroy at exit.
py::handle numpy_dtypes[std::size(kDTypes)];

py::handle numpy_dtype(DType dtype) { return numpy_dtypes[static_cast<int>(dtype)]; }

// Once Python is shutting down, it ends a daemon thread that asks for the GIL by unwinding its
// stack, which would release Python objects without the GIL. Such a thread sleeps here instead.
void take_gil(PyThreadState* thread) {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) {
    for (;;) pause();
  }
}

// The calling thread's Python state, while it runs without the GIL.
thread_local PyThreadState* detached = nullptr;
// A signal handler that ran a Program could enter the very one that it interrupted.
thread_local bool handling_signals = false;

template <class Body>
void without_gil(const Body& body) {
  if (handling_signals) {
    throw Error(Error::Kind::kInput, "a signal handler that interrupts a run cannot start another");
  }
  struct Released {
    PyThreadState* thread = detached = PyEval_SaveThread();
    ~Released() { take_gil(thread); }
  } released;
  body();
}

void check_signals() {
  take_gil(detached);
  handling_signals = true;
  std::exception_ptr raised;
  if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(py::error_already_set());
  handling_signals = false;
  PyEval_SaveThread();
  if (raised) std::rethrow_exception(raised);
}

// Whether the kernels can use `object` as it is.
bool fits(py::handle object, const Program::Port& port) {
  if (!py::isinstance<py::array>(object)) return false;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype found = array.dtype();
  const py::handle expected = numpy_dtype(port.dtype);
  return (array.flags() & py::array::c_style) &&
         std::equal(port.shape.begin(), port.shape.end(), array.shape(),
                    array.shape() + array.ndim()) &&
         (found.is(expected) ||
          py::detail::npy_api::get().PyArray_EquivTypes_(found.ptr(), expected.ptr())) &&
         (port.bytes == 0 || reinterpret_cast<uintptr_t>(array.data()) % size_of(port.dtype) == 0);
}

// The arrays of one side of a call. It holds them, as another thread may empty the caller's list.
class Arrays {
 public:
  explicit Arrays(const Ports& ports) : ports_(ports) {
    if (ports.size() <= kFew) return;
    many_ = std::make_unique<void*[]>(2 * ports.size());
    slots_ = many_.get();
  }
  ~Arrays() {
    for (size_t i = 0; i < count_; ++i) object(i).dec_ref();
  }

  void* const* addresses() const { return slots_; }
  py::handle object(size_t i) const { return static_cast<PyObject*>(slots_[ports_.size() + i]); }

  // False unless `given` fits the ports exactly.
  bool take(py::handle given) {
    const bool several = PyList_CheckExact(given.ptr()) || PyTuple_CheckExact(given.ptr());
    if ((several ? PySequence_Fast_GET_SIZE(given.ptr()) : 1) != std::ssize(ports_)) return false;
    for (size_t i = 0; i < ports_.size(); ++i) {
      const py::handle item = several ? PySequence_Fast_GET_ITEM(given.ptr(), i) : given.ptr();
      if (!fits(item, ports_[i])) return false;
      add(item.inc_ref().ptr());
    }
    return true;
  }

  void require_to_take(py::handle given) {
    require(take(given), "dense, aligned arrays of the Program's shapes and dtypes");
  }

  // Goes to NumPy directly, since py::array's constructor allocates for shape and strides.
  void allocate() {
    static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));
    const auto& numpy = py::detail::npy_api::get();
    for (const Program::Port& port : ports_) {
      PyObject* array = numpy.PyArray_NewFromDescr_(
          numpy.PyArray_Type_, numpy_dtype(port.dtype).inc_ref().ptr(),
          static_cast<int>(port.shape.size()),
          reinterpret_cast<Py_intptr_t*>(const_cast<int64_t*>(port.shape.data())), nullptr, nullptr,
          0, nullptr);
      if (!array) throw py::error_already_set();
      add(array);
    }
  }

  py::list list() const {
    py::list all(count_);
    for (size_t i = 0; i < count_; ++i) PyList_SET_ITEM(all.ptr(), i, object(i).inc_ref().ptr());
    return all;
  }

 private:
  static constexpr size_t kFew = 8;

  void add(PyObject* owned) {
    slots_[count_] = py::detail::array_proxy(owned)->data;
    slots_[ports_.size() + count_++] = owned;
  }

  const Ports& ports_;
  std::array<void*, 2 * kFew> few_;
  std::unique_ptr<void*[]> many_;
  void** slots_ = few_.data();  // An address for each port, then an object for each.
  size_t count_ = 0;
};

void launch(Program& program, const Arrays& inputs, const Arrays& outputs,
            std::vector<double>* seconds = nullptr) {
  without_gil([&] { program.run(inputs.addresses(), outputs.addresses(), seconds); });
}

py::list run_allocating(Program& program, py::handle given, std::vector<double>* seconds) {
  program.seal();
  Arrays inputs(program.inputs()), outputs(program.outputs());
  inputs.require_to_take(given);
  outputs.allocate();
  launch(program, inputs, outputs, seconds);
  return outputs.list();
}

}  // namespace

void prepare_calls() {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    numpy_dtypes[i] = py::dtype(kDTypes[i].name).release();
  }
  Session::set_interrupt_check(check_signals);
}

py::object try_run(Program& program, py::handle given) {
  program.seal();
  Arrays inputs(program.inputs()), outputs(program.outputs());
  if (!inputs.take(given)) return py::none();
  try {
    outputs.allocate();
  } catch (const py::error_already_set& error) {
    if (error.matches(PyExc_MemoryError)) return py::none();
    throw;
  }
  launch(program, inputs, outputs);
  return outputs.list();
}

py::list run(Program& program, py::handle inputs) {
  return run_allocating(program, inputs, nullptr);
}

void run_into(Program& program, py::handle given, py::handle targets) {
  program.seal();
  Arrays inputs(program.inputs()), outputs(program.outputs());
  inputs.require_to_take(given);
  outputs.require_to_take(targets);
  for (size_t i = 0; i < program.outputs().size(); ++i) {
    require(py::reinterpret_borrow<py::array>(outputs.object(i)).writeable(), "writable outputs");
  }
  launch(program, inputs, outputs);
}

py::tuple run_timed(Program& program, py::handle inputs) {
  std::vector<double> seconds;
  const py::list outputs = run_allocating(program, inputs, &seconds);
  return py::make_tuple(outputs, seconds);
}

void enter(Session& session) {
  without_gil([&] { session.enter(); });
}

}  // namespace luci
