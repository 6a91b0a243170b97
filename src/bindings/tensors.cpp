#include "bindings/arguments.h"
#include "bindings/convert.h"
#include "bindings/devices.h"
#include "bindings/producers.h"
#include "runtime/exchange.h"
#include "support/error.h"

namespace stratir::bindings {
namespace {

using runtime::Tensor;
using namespace runtime::dlpack;

/// One object, which must be an array.
class ArrayArgument {
 public:
  explicit ArrayArgument(nb::handle object) : object_(object.ptr()), arguments_({&object_, 1}, true) {
    const runtime::Argument& argument = arguments_.span().front();
    if (argument.kind != runtime::Argument::Kind::tensor) {
      const bool is_described = argument.kind == runtime::Argument::Kind::other;
      throw Error(cat("an array is needed here, not ", is_described ? argument.description : describe(object)));
    }
    if (argument.tensor.dtype.is_void()) throw Error(cat("a tensor cannot hold an array of ", argument.description));
  }

  [[nodiscard]] const runtime::TensorView& view() const { return arguments_.span().front().tensor; }

  /// Keeps the array's memory alive. It may be dropped without the GIL.
  [[nodiscard]] std::shared_ptr<void> owner() const {
    nb::list objects;
    objects.append(nb::handle(object_));
    for (const nb::object& kept : arguments_.kept()) objects.append(kept);
    return {objects.release().ptr(), [](PyObject* held) {
              if (!nb::is_alive()) return;
              const nb::gil_scoped_acquire gil;
              Py_DECREF(held);
            }};
  }

 private:
  PyObject* object_;
  CallArguments arguments_;
};

nb::tuple shape_of(const Tensor& tensor) { return to_tuple(tensor.shape()); }

Tensor make_empty(nb::handle extents, nb::handle dtype, nb::handle device) {
  std::vector<int64_t> shape;
  for (const nb::handle extent : is_sequence(extents) ? nb::borrow(extents) : nb::make_tuple(extents))
    shape.push_back(to_integer(extent));
  return {std::move(shape), to_dtype(dtype), to_device(device)};
}

void copy_into(const Tensor& tensor, const runtime::TensorView& source) {
  const nb::gil_scoped_release released;
  tensor.copy_from(source);
}

/// Lists, scalars, and the strided arrays of NumPy and PyTorch become dense arrays. `dtype` is for those that have
/// none.
nb::object as_dense(nb::handle source, nb::handle dtype = nb::none()) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const bool is_numpy = nb::isinstance(source, numpy.attr("ndarray"));
  const bool is_strided_torch =
      producer_of(source).is_torch && source.attr("layout").is(nb::module_::import_("torch").attr("strided"));
  if (is_strided_torch) return source.attr("contiguous")();
  if (!is_numpy && (nb::hasattr(source, "__dlpack__") || PyCapsule_CheckExact(source.ptr()))) return nb::borrow(source);
  try {
    return numpy.attr("asarray")(source, is_numpy ? nb::none() : dtype, "C");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError)) throw;
    throw Error(cat("cannot make an array of ", describe(source), ": ", nb::str(error.value()).c_str()));
  }
}

Tensor make_copy(nb::handle source, nb::handle device) {
  const nb::object dense = as_dense(source);
  const ArrayArgument array(dense);
  const runtime::TensorView& view = array.view();
  Tensor tensor({view.shape.begin(), view.shape.end()}, view.dtype, to_device(device));
  copy_into(tensor, view);
  return tensor;
}

Tensor share(nb::handle source) {
  if (nb::isinstance<Tensor>(source)) return nb::cast<Tensor>(source);
  const ArrayArgument array(source);
  return {array.view(), array.owner()};
}

nb::object numpy_dtype(DType dtype) {
  if (dtype != dtypes::bf16) return to_str(dtype.name());
  try {
    return nb::module_::import_("ml_dtypes").attr("bfloat16");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError)) throw;
    throw Error("NumPy has no bfloat16 of its own").help("install it with: pip install ml_dtypes");
  }
}

nb::object to_numpy(const Tensor& tensor) {
  nb::object result = nb::module_::import_("numpy").attr("empty")(shape_of(tensor), numpy_dtype(tensor.dtype()));
  void* const destination = ArrayArgument(result).view().data;
  {
    const nb::gil_scoped_release released;
    tensor.copy_to_host(destination);
  }
  return result;
}

/// Whoever takes the tensor renames the capsule, and then calls the deleter itself.
template <class Managed, const char* name>
nb::object make_capsule(Managed* managed) {
  return nb::steal(PyCapsule_New(managed, name, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, name)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, name));
    unused->deleter(unused);
  }));
}

nb::object export_tensor(const Tensor& given, const nb::kwargs& options) {
  static constexpr char versioned[] = "dltensor_versioned";
  static constexpr char unversioned[] = "dltensor";
  const auto option = [&](const char* name) { return options.attr("get")(name); };
  const nb::object version = option("max_version");
  const nb::object wanted_device = option("dl_device");
  const bool goes_to_host =
      !wanted_device.is_none() && to_integer(wanted_device[0]) == kDLCPU && !given.device().facts().is_host;
  if (goes_to_host && option("copy").is(nb::bool_(false)))
    throw nb::buffer_error("the tensor cannot reach the host without a copy");
  Tensor tensor = given;
  if (goes_to_host || option("copy").is(nb::bool_(true))) {
    tensor = {given.shape(), given.dtype(), goes_to_host ? runtime::open_device("cpu", 0) : given.device()};
    copy_into(tensor, given.view());
  }
  if (version.is_none() || to_integer(version[0]) < 1) {
    return make_capsule<DLManagedTensor, unversioned>(runtime::export_unversioned(tensor));
  }
  return make_capsule<DLManagedTensorVersioned, versioned>(runtime::export_versioned(tensor));
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "A dense array that stays on its device between calls.")
      .def("__init__", [](Tensor* self, nb::handle source) { new (self) Tensor(share(source)); })
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype", [](const Tensor& self) { return to_str(self.dtype().name()); })
      .def_prop_ro("device", [](const Tensor& self) { return to_python(self.device()); })
      .def("numpy", to_numpy, "A copy on the host.")
      .def(
          "copy_from",
          [](const Tensor& self, nb::handle source) {
            const nb::object dense = as_dense(source, is_sequence(source) ? numpy_dtype(self.dtype()) : nb::none());
            copy_into(self, ArrayArgument(dense).view());
          },
          nb::arg("source"), "Overwrite the tensor with an array of its shape and dtype.")
      .def("__array__", [](const Tensor& self, const nb::args&, const nb::kwargs&) { return to_numpy(self); })
      .def("__dlpack__", export_tensor)
      .def("__dlpack_device__",
           [](const Tensor& self) -> nb::object {
             const DLDevice device = runtime::dlpack_device(self.device());
             return nb::make_tuple(device.device_type, device.device_id);
           })
      .def("__repr__", [](const Tensor& self) {
        return to_str(
            cat("<Tensor ", runtime::shape_text(self.shape()), " ", self.dtype(), " on ", self.device().label(), ">"));
      });
  module.def("empty_tensor", make_empty, nb::arg().none(), nb::arg().none(), nb::arg().none());
  module.def("copy_tensor", make_copy, nb::arg().none(), nb::arg().none());
}

}  // namespace stratir::bindings
