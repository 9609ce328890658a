// The extension module luci_interp._core. Its types are in python/luci_interp/_core.pyi.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <iterator>

#include "kernels/weight_cache.h"
#include "runtime/program.h"

namespace py = pybind11;

namespace luci {
namespace {

DType parse_dtype(const std::string& name) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    if (name == kDTypes[i].name) return static_cast<DType>(i);
  }
  throw Error(Error::Kind::kUnsupported, "no dtype named " + name);
}

// Filled at import and never released, so that nothing is left to destroy at exit.
py::handle numpy_dtypes[std::size(kDTypes)];

py::dtype numpy_dtype(DType dtype) {
  return py::reinterpret_borrow<py::dtype>(numpy_dtypes[static_cast<int>(dtype)]);
}

std::shared_ptr<void> keep_alive(const py::object& object) {
  return {object.inc_ref().ptr(), [](void* held) {
            const py::gil_scoped_acquire gil;
            Py_DECREF(static_cast<PyObject*>(held));
          }};
}

using OperandTuple = std::tuple<int, int64_t, std::string, Dims, Dims>;

std::vector<Operand> to_operands(const std::vector<OperandTuple>& tuples) {
  std::vector<Operand> operands;
  for (const auto& [buffer, offset, dtype, shape, strides] : tuples) {
    operands.push_back({buffer, offset, parse_dtype(dtype), shape, strides});
  }
  return operands;
}

template <class T>
Attribute to_numbers(const py::array& array) {
  const py::array_t<T, py::array::c_style | py::array::forcecast> cast(array);
  return std::vector<T>(cast.data(), cast.data() + cast.size());
}

Attribute to_attribute(py::handle value) {
  if (py::isinstance<py::str>(value)) return value.cast<std::string>();
  if (py::isinstance<py::float_>(value)) return value.cast<double>();
  if (py::isinstance<Attachment>(value)) return value.cast<std::shared_ptr<Attachment>>();
  const py::array array = py::array::ensure(value);
  const char kind = array ? array.dtype().kind() : 'O';
  require(kind == 'b' || kind == 'i' || kind == 'u' || kind == 'f', "64-bit numbers or text");
  return kind == 'f' && array.size() ? to_numbers<double>(array) : to_numbers<int64_t>(array);
}

// Whether the kernels can use `object` as it is.
bool fits(py::handle object, const Program::Port& port) {
  if (!py::isinstance<py::array>(object)) return false;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype found = array.dtype(), expected = numpy_dtype(port.dtype);
  return (array.flags() & py::array::c_style) && (found.is(expected) || found.equal(expected)) &&
         std::equal(port.shape.begin(), port.shape.end(), array.shape(),
                    array.shape() + array.ndim()) &&
         (port.bytes == 0 || reinterpret_cast<uintptr_t>(array.data()) % size_of(port.dtype) == 0);
}

// The arrays of one side of a call. It holds them, as another thread may empty the caller's list.
struct Arrays {
  std::vector<py::object> held;
  std::vector<void*> data;

  void add(py::array array) {
    data.push_back(const_cast<void*>(array.data()));
    held.push_back(std::move(array));
  }

  // Takes one array, or a list or tuple of them. False if they do not fit `ports` exactly.
  bool take(py::handle given, const std::vector<Program::Port>& ports) {
    const bool several = PyList_CheckExact(given.ptr()) || PyTuple_CheckExact(given.ptr());
    if ((several ? PySequence_Fast_GET_SIZE(given.ptr()) : 1) != std::ssize(ports)) return false;
    for (size_t i = 0; i < ports.size(); ++i) {
      const py::handle item = several ? PySequence_Fast_GET_ITEM(given.ptr(), i) : given.ptr();
      if (!fits(item, ports[i])) return false;
      add(py::reinterpret_borrow<py::array>(item));
    }
    return true;
  }
};

py::list run_with(Program& program, const Arrays& inputs, std::vector<double>* seconds) {
  Arrays outputs;
  py::list results(program.outputs().size());
  for (const Program::Port& port : program.outputs()) {
    outputs.add(py::array(numpy_dtype(port.dtype), port.shape));
    results[outputs.held.size() - 1] = outputs.held.back();
  }
  {
    const py::gil_scoped_release unlocked;
    program.run(inputs.data.data(), outputs.data.data(), seconds);
  }
  return results;
}

Arrays required(py::handle given, const std::vector<Program::Port>& ports) {
  Arrays arrays;
  require(arrays.take(given, ports), "dense, aligned arrays of the Program's shapes and dtypes");
  return arrays;
}

void raise_as_python(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    constexpr const char* kNames[] = {"ModelError", "UnsupportedError", "InputError"};
    const auto errors = py::module_::import("luci_interp.errors");
    py::set_error(errors.attr(kNames[static_cast<int>(error.kind())]), error.what());
  }
}

void bind_program(py::module_& module) {
  py::class_<Program, Attachment, std::shared_ptr<Program>>(module, "Program")
      .def(py::init([](const std::string& isa, int threads) {
        return std::make_shared<Program>(find_isa(isa), threads);
      }))
      .def("add_input", [](Program& self, const std::string& dtype,
                           Dims shape) { return self.add_input(parse_dtype(dtype), shape); })
      .def("add_output", [](Program& self, const std::string& dtype,
                            Dims shape) { return self.add_output(parse_dtype(dtype), shape); })
      .def("add_arena", &Program::add_arena)
      .def("add_constant",
           [](Program& self, const py::array& array) {
             require(array.flags() & py::array::c_style, "a dense constant");
             return self.add_constant(array.data(), array.nbytes(), keep_alive(array));
           })
      .def("add_state",
           [](Program& self, py::array array) {
             require((array.flags() & py::array::c_style) && array.writeable(), "writable state");
             return self.add_state(array.mutable_data(), array.nbytes(), keep_alive(array));
           })
      .def("add_step",
           [](Program& self, const std::string& primitive, const std::vector<OperandTuple>& inputs,
              const std::vector<OperandTuple>& outputs, const py::dict& given, std::string label) {
             Attributes attributes;
             for (auto [key, value] : given) attributes[py::str(key)] = to_attribute(value);
             self.add_step(primitive, to_operands(inputs), to_operands(outputs),
                           std::move(attributes), std::move(label));
           })
      .def("kernel_names", &Program::kernel_names)
      .def("try_run",
           [](Program& self, py::handle given) -> py::object {
             Arrays inputs;
             if (!inputs.take(given, self.inputs())) return py::none();
             return run_with(self, inputs, nullptr);
           })
      .def("run",
           [](Program& self, py::handle given) {
             return run_with(self, required(given, self.inputs()), nullptr);
           })
      .def("run_into",
           [](Program& self, py::handle given, py::handle targets) {
             const Arrays inputs = required(given, self.inputs());
             const Arrays outputs = required(targets, self.outputs());
             for (const py::object& output : outputs.held) {
               require(py::reinterpret_borrow<py::array>(output).writeable(), "writable outputs");
             }
             const py::gil_scoped_release unlocked;
             self.run(inputs.data.data(), outputs.data.data());
           })
      .def("run_timed", [](Program& self, py::handle given) {
        std::vector<double> seconds;
        py::list outputs = run_with(self, required(given, self.inputs()), &seconds);
        return py::make_tuple(outputs, seconds);
      });
}

}  // namespace
}  // namespace luci

PYBIND11_MODULE(_core, module) {
  using namespace luci;
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    numpy_dtypes[i] = py::dtype(kDTypes[i].name).release();
  }
  py::register_local_exception_translator(raise_as_python);
  module.def("available_isas", [] {
    std::vector<std::string> names;
    for (Isa isa : available_isas()) names.push_back(name_of(isa));
    return names;
  });
  py::class_<Attachment, std::shared_ptr<Attachment>>(module, "Attachment");
  py::class_<WeightCache, Attachment, std::shared_ptr<WeightCache>>(module, "WeightCache")
      .def(py::init());
  bind_program(module);
}
