#include "bindings/arguments.h"

#include <cstring>

#include "bindings/convert.h"
#include "bindings/producers.h"
#include "runtime/exchange.h"
#include "support/text.h"

namespace stratir::bindings {
namespace {

using ArgumentKind = runtime::Argument::Kind;

/// The head of a NumPy array, which is part of NumPy's binary interface in versions 1 and 2. Reading it takes a tenth
/// of the time of the buffer protocol, which also has no bfloat16.
struct NumpyArray {
  PyObject base;
  char* data;
  int dimensions;
  int64_t* shape;
  int64_t* strides;
  PyObject* owner;
  PyObject* dtype;
  int flags;

  static constexpr int writeable = 0x400;
};
static_assert(sizeof(Py_ssize_t) == sizeof(int64_t));

/// Known by its name, so that NumPy need not be imported.
bool is_numpy_array(PyObject* object) {
  static PyTypeObject* known = nullptr;
  for (PyTypeObject* type = Py_TYPE(object); type; type = type->tp_base) {
    if (!known && std::strcmp(type->tp_name, "numpy.ndarray") == 0) known = type;
    if (type == known) return true;
  }
  return false;
}

/// "float32", or for another byte order ">f4".
std::string name_of_numpy_dtype(PyObject* dtype) { return nb::str(nb::handle(dtype)).c_str(); }

DType dtype_from_numpy(PyObject* dtype) {
  // NumPy has one object for each plain dtype. Those that are seen are kept alive, so an address is never reused.
  static std::pair<PyObject*, DType> seen[32];
  static size_t count = 0;
  for (size_t i = 0; i < count; ++i) {
    if (seen[i].first == dtype) return seen[i].second;
  }
  const DType found = DType::find(name_of_numpy_dtype(dtype)).value_or(dtypes::none);
  if (count == std::size(seen)) Py_DECREF(seen[--count].first);
  seen[count++] = {Py_NewRef(dtype), found};
  return found;
}

DType dtype_from_format(std::string_view format, Py_ssize_t bytes) {
  if (format.size() == 2 && std::strchr("@=<", format[0])) format.remove_prefix(1);
  const auto bits = static_cast<uint8_t>(8 * bytes);
  const auto is_one_of = [&](const char* letters) { return format.size() == 1 && std::strchr(letters, format[0]); };
  if (is_one_of("bhilqn")) return {DType::Code::signed_int, bits};
  if (is_one_of("BHILQN")) return {DType::Code::unsigned_int, bits};
  if (is_one_of("efd")) return {DType::Code::floating, bits};
  return format == "?" ? dtypes::boolean : dtypes::none;
}

/// Asks for DLPack 1.0, which can say that an array is read-only, and falls back on the form before it.
nb::object dlpack_capsule_of(nb::handle object) {
  const nb::object method = object.attr("__dlpack__");
  try {
    return method(nb::arg("max_version") = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return method();
}

}  // namespace

CallArguments::CallArguments(std::span<PyObject* const> objects, bool outlast_call)
    : arguments_(objects.size()), outlast_call_(outlast_call) {
  for (size_t i = 0; i < objects.size(); ++i) read(objects[i], arguments_[i]);
}

const char* CallArguments::keep(const std::string& text) {
  const nb::bytes bytes(text.c_str());
  kept_.push_back(bytes);
  return bytes.c_str();
}

void CallArguments::read(PyObject* object, runtime::Argument& argument) {
  if (is_numpy_array(object)) {
    const auto& array = *reinterpret_cast<const NumpyArray*>(object);
    argument.kind = ArgumentKind::tensor;
    argument.tensor = {.data = array.data,
                       .dtype = dtype_from_numpy(array.dtype),
                       .is_read_only = (array.flags & NumpyArray::writeable) == 0,
                       .strides_are_bytes = true,
                       .shape = {array.shape, static_cast<size_t>(array.dimensions)},
                       .strides = array.strides};
    if (argument.tensor.dtype.is_void()) argument.description = keep(name_of_numpy_dtype(array.dtype));
  } else if (PyLong_Check(object)) {
    read_integer(object, argument);
  } else if (PyFloat_Check(object)) {
    argument.kind = ArgumentKind::real;
    argument.number.real = PyFloat_AS_DOUBLE(object);
  } else if (nb::isinstance<runtime::Tensor>(object) && nb::inst_ready(object)) {
    argument.kind = ArgumentKind::tensor;
    argument.tensor = nb::inst_ptr<runtime::Tensor>(object)->view();
  } else if (object == Py_None) {
    argument.kind = ArgumentKind::none;
  } else {
    try {
      read_unusual(object, argument);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      argument.kind = ArgumentKind::other;
      argument.description = keep(cat(describe(object), " that cannot be shared: ", nb::str(error.value()).c_str()));
    }
  }
}

void CallArguments::read_integer(PyObject* object, runtime::Argument& argument) {
  int overflow = 0;
  argument.kind = ArgumentKind::integer;
  argument.number.integer = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return;
  argument.kind = ArgumentKind::large_unsigned;
  argument.number.integer = static_cast<int64_t>(PyLong_AsUnsignedLongLong(object));
  if (!PyErr_Occurred()) return;
  PyErr_Clear();
  argument.kind = ArgumentKind::other;
  argument.description = "an integer beyond 64 bits";
}

void CallArguments::read_unusual(nb::handle object, runtime::Argument& argument) {
  if (producer_of(object).exchange) return read_shared(object, argument);
  if (is_numpy_scalar(object)) {
    const nb::object item = object.attr("item")();
    if (PyLong_Check(item.ptr()) || PyFloat_Check(item.ptr())) return read(item.ptr(), argument);
  } else if (PyCapsule_CheckExact(object.ptr())) {
    return read_capsule(object, argument);
  } else if (nb::hasattr(object, "__dlpack__")) {
    return read_shared(object, argument);
  } else if (PyObject_CheckBuffer(object.ptr())) {
    return read_buffer(object, argument);
  }
  argument.description = keep(describe(object));
}

void CallArguments::read_shared(nb::handle object, runtime::Argument& argument) {
  const Producer producer = producer_of(object);
  if (const char* const obstacle = producer.is_torch ? torch_obstacle(object) : nullptr) {
    argument.description = obstacle;
    return;
  }
  if (outlast_call_ || !producer.exchange || !borrow(object, *producer.exchange, argument)) {
    // The capsule is never consumed, so dropping it frees what it holds.
    const bool is_tracked = producer.is_torch && nb::cast<bool>(object.attr("requires_grad"));
    kept_.push_back(dlpack_capsule_of(is_tracked ? object.attr("detach")() : nb::borrow(object)));
    read_capsule(kept_.back(), argument);
  }
  argument.tensor.is_read_only |= producer.is_immutable;
  if (argument.kind == ArgumentKind::tensor && !argument.tensor.data && !argument.tensor.is_empty()) {
    argument = {.description = "a tensor that has no memory"};
  }
}

/// Gives false where `__dlpack__` must be asked, which words its refusals better and synchronises streams.
bool CallArguments::borrow(nb::handle object, const runtime::dlpack::DLPackExchangeAPI& api,
                           runtime::Argument& argument) {
  runtime::dlpack::DLTensor tensor{};
  if (api.dltensor_from_py_object_no_sync(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  const runtime::TensorView view = runtime::view_of(tensor);
  if (view.foreign_kind == "cuda") {
    void* stream = nullptr;
    if (api.current_work_stream(tensor.device.device_type, tensor.device.device_id, &stream) != 0)
      throw nb::python_error();
    if (stream_ && *stream_ != stream) return false;
    argument.stream = stream_ = stream;
  }
  argument.kind = ArgumentKind::tensor;
  argument.tensor = view;
  argument.description = "a dtype that no program can have";
  return true;
}

void CallArguments::read_capsule(nb::handle capsule, runtime::Argument& argument) {
  using namespace runtime::dlpack;
  const auto contents = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) ? PyCapsule_GetPointer(capsule.ptr(), name) : nullptr;
  };
  argument.description = "a capsule that holds no unused tensor of DLPack 0 or 1";
  if (const auto* managed = static_cast<const DLManagedTensorVersioned*>(contents("dltensor_versioned"))) {
    if (managed->version.major != 1) return;
    argument.tensor = runtime::view_of(managed->dl_tensor);
    argument.tensor.is_read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  } else if (const auto* unversioned = static_cast<const DLManagedTensor*>(contents("dltensor"))) {
    argument.tensor = runtime::view_of(unversioned->dl_tensor);
  } else {
    return;
  }
  argument.kind = ArgumentKind::tensor;
  argument.description = "a dtype that no program can have";
}

void CallArguments::read_buffer(nb::handle object, runtime::Argument& argument) {
  PyObject* memory = PyMemoryView_FromObject(object.ptr());
  if (!memory) throw nb::python_error();
  kept_.push_back(nb::steal(memory));
  const Py_buffer& buffer = *PyMemoryView_GET_BUFFER(memory);
  argument.kind = ArgumentKind::tensor;
  argument.description = buffer.format;
  argument.tensor = {.data = buffer.buf,
                     .dtype = buffer.suboffsets ? dtypes::none : dtype_from_format(buffer.format, buffer.itemsize),
                     .is_read_only = buffer.readonly != 0,
                     .strides_are_bytes = true,
                     .shape = {buffer.shape, static_cast<size_t>(buffer.ndim)},
                     .strides = buffer.strides};
}

nb::object to_python(DType dtype, runtime::Number value) {
  if (dtype.is_void()) return nb::none();
  if (dtype.is_float()) return nb::float_(value.real);
  if (dtype.is_bool()) return nb::bool_(value.integer != 0);
  return dtype.is_signed() ? nb::int_(value.integer) : nb::int_(static_cast<uint64_t>(value.integer));
}

void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace stratir::bindings
