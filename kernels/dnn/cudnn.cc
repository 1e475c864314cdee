#include "kernels/dnn/cudnn.h"

#include <dlfcn.h>

#include <map>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "device/cuda/cuda_status.h"

namespace weir {

// NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument.
#define WEIR_LOADED(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name))
// NOLINTEND(bugprone-macro-parentheses)

// Every release of cuDNN 9 has all of these.
struct Cudnn::Functions {
  void* library;
  WEIR_LOADED(cudnnCreate);
  WEIR_LOADED(cudnnDestroy);
  WEIR_LOADED(cudnnSetStream);
  WEIR_LOADED(cudnnGetErrorString);
  WEIR_LOADED(cudnnBackendCreateDescriptor);
  WEIR_LOADED(cudnnBackendDestroyDescriptor);
  WEIR_LOADED(cudnnBackendSetAttribute);
  WEIR_LOADED(cudnnBackendGetAttribute);
  WEIR_LOADED(cudnnBackendFinalize);
  WEIR_LOADED(cudnnBackendExecute);
};

#undef WEIR_LOADED

absl::StatusOr<void*> OpenCudnn(const char* file) {
  constexpr size_t kOldest = 91200;
  void* const library = dlopen(file, RTLD_NOW);
  if (library == nullptr)
    return absl::FailedPreconditionError(absl::StrCat("cuDNN 9 is needed: ", dlerror()));
  const auto ask = [&](const char* name) {
    const auto function = reinterpret_cast<size_t (*)()>(dlsym(library, name));
    return function != nullptr ? function() : 0;
  };
  const size_t version = ask("cudnnGetVersion");
  const size_t cuda = ask("cudnnGetCudartVersion") / 1000;
  if (version >= kOldest && cuda == CUDART_VERSION / 1000) return library;
  return absl::FailedPreconditionError(
      absl::StrCat(file, " is cuDNN ", version / 10000, ".", version % 10000 / 100, " for CUDA ",
                   cuda, ", and Weir needs 9.12 or a later 9.x for CUDA ", CUDART_VERSION / 1000));
}

absl::StatusOr<std::shared_ptr<Cudnn>> Cudnn::For(int ordinal) {
  WEIR_ASSIGN_OR_RETURN(void* const library, OpenCudnn("libcudnn.so.9"));
  static const Functions functions = {library};
  static std::mutex mutex;
  static auto* const cards = new std::map<int, std::weak_ptr<Cudnn>>;
  const std::scoped_lock lock(mutex);
  if (std::shared_ptr<Cudnn> shared = (*cards)[ordinal].lock()) return shared;
  std::shared_ptr<Cudnn> made(new Cudnn(functions, ordinal));
  for (Handle* handle : {&made->planning_, &made->running_})
    WEIR_RETURN_IF_ERROR(made->Check(functions.cudnnCreate(&handle->raw), "starting cuDNN"));
  (*cards)[ordinal] = made;
  return made;
}

Cudnn::~Cudnn() {
  const ScopedCudaThread scope(ordinal_);
  for (const Handle* handle : {&planning_, &running_}) {
    if (handle->raw != nullptr) call_.cudnnDestroy(handle->raw);
  }
}

absl::Status Cudnn::Check(cudnnStatus_t status, std::string_view doing, int subject) const {
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  return {lacks_memory ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat(doing, subject < 0 ? "" : absl::StrCat(" ", subject), ": ",
                       call_.cudnnGetErrorString(status))};
}

absl::StatusOr<CudnnDescriptor> Cudnn::Create(cudnnBackendDescriptorType_t type) const {
  cudnnBackendDescriptor_t raw = nullptr;
  WEIR_RETURN_IF_ERROR(
      Check(call_.cudnnBackendCreateDescriptor(type, &raw), "making a cuDNN descriptor"));
  return CudnnDescriptor(raw, call_.cudnnBackendDestroyDescriptor);
}

absl::StatusOr<CudnnDescriptor> Cudnn::Describe(
    cudnnBackendDescriptorType_t type, std::initializer_list<CudnnAttribute> attributes) const {
  WEIR_ASSIGN_OR_RETURN(CudnnDescriptor made, Create(type));
  for (const auto& [name, kind, count, values, other] : attributes) {
    const void* const given = other != nullptr ? static_cast<const void*>(&other) : values;
    WEIR_RETURN_IF_ERROR(Check(call_.cudnnBackendSetAttribute(made.get(), name, kind, count, given),
                               "setting cuDNN's attribute", name));
  }
  WEIR_RETURN_IF_ERROR(
      Check(call_.cudnnBackendFinalize(made.get()), "finalising cuDNN's descriptor", type));
  return made;
}

absl::StatusOr<CudnnDescriptor> Cudnn::Plan(cudnnBackendDescriptorType_t type,
                                            cudnnBackendAttributeName_t handle,
                                            const CudnnAttribute& subject) const {
  return Describe(type, {{handle, CUDNN_TYPE_HANDLE, planning_.raw}, subject});
}

absl::StatusOr<int64_t> Cudnn::Read(const CudnnDescriptor& from, cudnnBackendAttributeName_t name,
                                    cudnnBackendAttributeType_t type, int64_t most,
                                    void* values) const {
  int64_t count = 0;
  WEIR_RETURN_IF_ERROR(
      Check(call_.cudnnBackendGetAttribute(from.get(), name, type, most, &count, values),
            "reading cuDNN's attribute", name));
  return std::min(count, most);
}

// cuDNN fills descriptors that exist already.
absl::StatusOr<std::vector<CudnnDescriptor>> Cudnn::ReadDescriptors(
    const CudnnDescriptor& from, cudnnBackendAttributeName_t name,
    cudnnBackendDescriptorType_t type, int64_t most) const {
  std::vector<CudnnDescriptor> descriptors(most);
  std::vector<void*> raw;
  for (CudnnDescriptor& descriptor : descriptors) {
    WEIR_ASSIGN_OR_RETURN(descriptor, Create(type));
    raw.push_back(descriptor.get());
  }
  WEIR_ASSIGN_OR_RETURN(const int64_t count, Read(from, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                                                  static_cast<void*>(raw.data())));
  descriptors.resize(count);
  return descriptors;
}

absl::Status Cudnn::Execute(cudaStream_t stream, const CudnnDescriptor& plan,
                            const CudnnDescriptor& operands) {
  const std::scoped_lock lock(running_.mutex);
  WEIR_RETURN_IF_ERROR(Check(call_.cudnnSetStream(running_.raw, stream), "cudnnSetStream"));
  return Check(call_.cudnnBackendExecute(running_.raw, plan.get(), operands.get()),
               "cudnnBackendExecute");
}

}  // namespace weir
