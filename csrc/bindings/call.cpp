#include "bindings/call.h"

#include <chrono>

namespace gclfast {
namespace {

// Taking the GIL can mean waiting for another thread, so this looks only ten times a second.
bool signal_raised() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next_look;
  if (Clock::now() < next_look) return false;
  const py::gil_scoped_acquire locked;
  next_look = Clock::now() + std::chrono::milliseconds(100);
  return PyErr_CheckSignals() != 0;
}

std::string size_text(int64_t size) { return size == kAnySize ? "any" : std::to_string(size); }

}  // namespace

Call::Call(const char* name, py::handle context) : name_(name) {
  const auto [isa, threads, stream, share, shares, to_capsule] =
      context.cast<std::tuple<int, int, uintptr_t, int, int, py::handle>>();
  to_capsule_ = to_capsule;
  context_ = {isa, threads, signal_raised, {share, shares}, -1, reinterpret_cast<void*>(stream)};
  require(threads > 0, "the thread count must be positive");
  require(0 <= share && share < shares, "no such share");
}

void Call::require(bool condition, const char* rule) const {
  if (!condition) throw py::value_error(std::string(name_) + ": " + rule);
}

void Call::reject(const char* name, const std::string& fault) const {
  throw py::value_error(std::string(name_) + ": " + name + " " + fault);
}

const DlTensor& Call::open(const char* name, py::handle array) {
  if (array.is_none()) reject(name, "is missing");
  // NumPy's arrays have a buffer, which tensors lack.
  const py::object capsule =
      PyObject_CheckBuffer(array.ptr()) ? array.attr("__dlpack__")() : to_capsule_(array);
  if (!PyCapsule_IsValid(capsule.ptr(), "dltensor")) reject(name, "must give a DLPack capsule");
  capsules_.append(capsule);
  const auto& tensor = *static_cast<DlTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  // Pinned host memory has a device type of its own.
  constexpr int kDlPinned = 3;
  const int device_type = tensor.device_type == kDlPinned ? int(kDlCpu) : tensor.device_type;
  if (device_type != kModuleDevice) reject(name, "is on a device that this module cannot reach");
  if (device_type == kDlCuda && context_.device >= 0 && context_.device != tensor.device_id) {
    reject(name, "is on another GPU than the other arguments");
  }
  context_.device = greater(tensor.device_id, 0);
  return tensor;
}

int64_t Call::length(const char* name, py::handle array) {
  const DlTensor& tensor = open(name, array);
  if (tensor.dimensions != 1) reject(name, "must have 1 dimension");
  return tensor.shape[0];
}

Matrix<char> Call::checked(const char* name, py::handle array, ElementType type, int dimensions,
                           int64_t rows, int64_t columns) {
  const DlTensor& tensor = open(name, array);
  if (tensor.type_code != type.code || tensor.type_bits != type.bits || tensor.type_lanes != 1) {
    const char* kinds[] = {"int", "uint", "float", "", "bfloat"};
    reject(name, std::string("must be ") + kinds[type.code] + std::to_string(type.bits));
  }
  if (tensor.dimensions != dimensions) {
    reject(name, "must have " + std::to_string(dimensions) + " dimensions, not " +
                     std::to_string(tensor.dimensions));
  }
  const int64_t height = dimensions == 2 ? tensor.shape[0] : 1;
  const int64_t width = dimensions > 0 ? tensor.shape[dimensions - 1] : 1;
  if ((rows != kAnySize && rows != height) || (columns != kAnySize && columns != width)) {
    reject(name, "must be " + size_text(rows) + " x " + size_text(columns) + ", not " +
                     size_text(height) + " x " + size_text(width));
  }
  if (dimensions == 2 && (height == 0 || width == 0)) reject(name, "is empty");
  // The stride along a dimension of size 1 means nothing.
  if (tensor.strides && width > 1 && tensor.strides[dimensions - 1] != 1) {
    reject(name, "must have adjacent columns");
  }
  const int64_t stride = tensor.strides && height > 1 ? tensor.strides[0] : width;
  if (stride < width) reject(name, "has rows that overlap");
  return {static_cast<char*>(tensor.data) + tensor.byte_offset, height, width, stride};
}

void bind_shared(py::module_& module) {
  module.attr("source_digest") = GCLFAST_SOURCE_DIGEST;
  bind_constants(module);
  bind_moments(module);
  bind_info_nce(module);
  bind_pairwise(module);
  bind_sparse(module);
}

}  // namespace gclfast
