// A Call turns the arguments of a Python call into checked views, and runs a job on them.
#pragma once

#include <pybind11/pybind11.h>

#include <string>
#include <type_traits>

#include "common/views.h"

namespace gclfast {

namespace py = pybind11;

// A "dltensor" capsule points to this layout, as the DLPack standard fixes it.
struct DlTensor {
  void* data;
  int32_t device_type, device_id, dimensions;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

enum DlDevice { kDlCpu = 1, kDlCuda = 2 };
enum DlTypeCode { kDlInt = 0, kDlUnsigned = 1, kDlFloat = 2, kDlBfloat = 4 };

// Each module defines the memory that its kernels can reach.
extern const DlDevice kModuleDevice;

constexpr int64_t kAnySize = -1;

class Call {
 public:
  // `context` is the sequence (instruction set, threads, CUDA stream, share's index, share count,
  // a function from a tensor or an array to its DLPack capsule).
  Call(const char* name, py::handle context);

  // Calls body(float{}) or body(double{}), as `array` holds.
  template <class Body>
  void with_real_type(py::handle array, const Body& body) {
    open("the first array", array).type_bits == 64 ? body(double{}) : body(float{});
  }

  // Calls body(Bfloat16{}) for a bfloat16 array, and otherwise acts as with_real_type does.
  template <class Body>
  void with_storage_type(py::handle array, const Body& body) {
    is_bfloat16(array) ? body(Bfloat16{}) : with_real_type(array, body);
  }

  bool is_bfloat16(py::handle array) { return open("an array", array).type_code == kDlBfloat; }

  template <class T>
  Matrix<T> matrix(const char* name, py::handle array, int64_t rows = kAnySize,
                   int64_t columns = kAnySize) {
    const Matrix<char> view = checked(name, array, type_of<T>(), 2, rows, columns);
    return {reinterpret_cast<T*>(view.data), view.rows, view.columns, view.stride};
  }

  template <class T>
  Matrix<T> optional_matrix(const char* name, py::handle array, int64_t rows = kAnySize,
                            int64_t columns = kAnySize) {
    return array.is_none() ? Matrix<T>{} : matrix<T>(name, array, rows, columns);
  }

  template <class T>
  T* vector(const char* name, py::handle array, int64_t length) {
    return reinterpret_cast<T*>(checked(name, array, type_of<T>(), 1, 1, length).data);
  }

  template <class T>
  T* optional_vector(const char* name, py::handle array, int64_t length) {
    return array.is_none() ? nullptr : vector<T>(name, array, length);
  }

  template <class T>
  T* scalar(const char* name, py::handle array) {
    return reinterpret_cast<T*>(checked(name, array, type_of<T>(), 0, 1, 1).data);
  }

  template <class T>
  T* optional_scalar(const char* name, py::handle array) {
    return array.is_none() ? nullptr : scalar<T>(name, array);
  }

  int64_t length(const char* name, py::handle array);
  void require(bool condition, const char* rule) const;

  // Releases the GIL while the job runs. A signal handler's exception ends the job.
  template <class Job>
  void launch(const Job& job) {
    try {
      const py::gil_scoped_release unlocked;
      run(context_, job);
    } catch (const Interrupted&) {
      throw py::error_already_set();
    }
  }

 private:
  struct ElementType {
    int code, bits;
  };

  template <class T>
  static constexpr ElementType type_of() {
    if (kIsBfloat16<T>) return {kDlBfloat, 16};
    if (std::is_floating_point_v<T>) return {kDlFloat, 8 * sizeof(T)};
    return {std::is_unsigned_v<T> ? kDlUnsigned : kDlInt, 8 * sizeof(T)};
  }

  const DlTensor& open(const char* name, py::handle array);
  Matrix<char> checked(const char* name, py::handle array, ElementType type, int dimensions,
                       int64_t rows, int64_t columns);
  [[noreturn]] void reject(const char* name, const std::string& fault) const;

  const char* name_;
  Context context_;
  py::handle to_capsule_;
  py::list capsules_;  // The views point into these.
};

// Adds a kernel to `module` under its C++ name, so that Python calls it as
// `kernels.run.<name>`. The strings name its parameters after the context, for use as keywords.
#define GCLFAST_BIND(kernel, ...) bind_kernel(module, #kernel, kernel, __VA_ARGS__)

template <class Kernel, class... Names>
void bind_kernel(py::module_& module, const char* name, Kernel kernel, Names... parameters) {
  module.def(name, kernel, py::arg("context"), py::arg(parameters)...);
}

void bind_constants(py::module_& module);
void bind_moments(py::module_& module);
void bind_info_nce(py::module_& module);
void bind_pairwise(py::module_& module);
void bind_sparse(py::module_& module);
void bind_graphs(py::module_& module);     // Only the CPU module has this one.
void bind_minibatch(py::module_& module);  // Each module has its own.
void bind_panels(py::module_& module);     // Only the CUDA module has this one.

// Adds what every module offers: the digest of its sources, the constants, and the kernels common
// to all devices.
void bind_shared(py::module_& module);

}  // namespace gclfast
