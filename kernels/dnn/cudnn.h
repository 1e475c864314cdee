// cuDNN's graph API, loaded when first needed, so that a program without convolutions runs without
// it.

#ifndef WEIR_KERNELS_DNN_CUDNN_H_
#define WEIR_KERNELS_DNN_CUDNN_H_

#include <cudnn_graph.h>

#include <array>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace weir {

using CudnnDescriptor = std::shared_ptr<void>;

// The values must outlive the call that takes it.
struct CudnnAttribute {
  template <typename T>
  CudnnAttribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value)
      : name(name), type(type), values(static_cast<const void*>(&value)) {}
  template <typename T, size_t kCount>
  CudnnAttribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                 const std::array<T, kCount>& values)
      : name(name), type(type), count(kCount), values(static_cast<const void*>(values.data())) {}
  CudnnAttribute(cudnnBackendAttributeName_t name, const CudnnDescriptor& other)
      : name(name), type(CUDNN_TYPE_BACKEND_DESCRIPTOR), other(other.get()) {}

  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count = 1;
  const void* values = nullptr;
  void* other = nullptr;  // In place of the values.
};

// A handle from dlopen(), or FailedPrecondition. A build for another CUDA would end the process
// when it failed to load its own parts, so it is refused here.
absl::StatusOr<void*> OpenCudnn(const char* file);

// A card's handles, shared by all that use it. Thread-safe; the card must be the thread's current.
class Cudnn {
 public:
  // Fails with FailedPrecondition if no fitting cuDNN is installed.
  static absl::StatusOr<std::shared_ptr<Cudnn>> For(int ordinal);
  ~Cudnn();

  // A finalised descriptor.
  absl::StatusOr<CudnnDescriptor> Describe(cudnnBackendDescriptorType_t type,
                                           std::initializer_list<CudnnAttribute> attributes) const;
  // Held from making a graph until its plans are made, since each step may use its handle.
  std::mutex& planning_mutex() { return planning_.mutex; }
  // As Describe(), for a graph or a plan, whose attribute `handle` gets that handle.
  absl::StatusOr<CudnnDescriptor> Plan(cudnnBackendDescriptorType_t type,
                                       cudnnBackendAttributeName_t handle,
                                       const CudnnAttribute& subject) const;

  // Fills the start of `values`, and says how many there were.
  template <typename T>
  absl::StatusOr<int64_t> Read(const CudnnDescriptor& from, cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t type, absl::Span<T> values) const {
    return Read(from, name, type, std::ssize(values), values.data());
  }
  absl::StatusOr<std::vector<CudnnDescriptor>> ReadDescriptors(const CudnnDescriptor& from,
                                                               cudnnBackendAttributeName_t name,
                                                               cudnnBackendDescriptorType_t type,
                                                               int64_t most) const;

  absl::Status Execute(cudaStream_t stream, const CudnnDescriptor& plan,
                       const CudnnDescriptor& operands);

 private:
  struct Functions;
  struct Handle {
    std::mutex mutex;
    cudnnHandle_t raw = nullptr;
  };

  Cudnn(const Functions& call, int ordinal) : call_(call), ordinal_(ordinal) {}
  // `subject` is the number of the attribute or descriptor concerned, if there is one.
  absl::Status Check(cudnnStatus_t status, std::string_view doing, int subject = -1) const;
  absl::StatusOr<CudnnDescriptor> Create(cudnnBackendDescriptorType_t type) const;
  absl::StatusOr<int64_t> Read(const CudnnDescriptor& from, cudnnBackendAttributeName_t name,
                               cudnnBackendAttributeType_t type, int64_t most, void* values) const;

  const Functions& call_;
  const int ordinal_;
  Handle planning_, running_;  // Two, so that a launch never waits for a plan to be made.
};

}  // namespace weir

#endif  // WEIR_KERNELS_DNN_CUDNN_H_
