// Stands in for CUDA's libraries inside libweir.so, which then starts without them. Each function
// that Weir calls is a jump through a slot, and loading its library fills the slots.
//
// imports.inc has a WEIR_IMPORT(library, function) for each. packaging/list_imports writes it.

#include <dlfcn.h>

#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "device/cuda/cuda_libraries.h"

namespace {

// Without the runtime, nvcc's code still tries to register its kernels. Nothing else is called.
int Unloaded() {
  constexpr int kInsufficientDriver = 35;  // As a cudaError_t.
  return kInsufficientDriver;
}

using Slot = int (*)();

}  // namespace

#define WEIR_IMPORT(library, name)                                            \
  extern "C" {                                                                \
  [[gnu::used]] constinit Slot weir_slot_##name = Unloaded;                   \
  }                                                                           \
  asm(".pushsection .text; .globl " #name "; .hidden " #name "; .type " #name \
      ", @function; " #name ": endbr64; jmp *weir_slot_" #name "(%rip); .popsection");
#include "packaging/imports.inc"
#undef WEIR_IMPORT

namespace weir {
namespace {

struct Import {
  std::string_view library;
  const char* name;
  Slot* slot;
};

constexpr Import kImports[] = {
#define WEIR_IMPORT(library, name) {library, #name, &weir_slot_##name},
#include "packaging/imports.inc"
#undef WEIR_IMPORT
};

// Fills the slots of the library whose file starts with `stem`: all of them, or none.
absl::Status Load(std::string_view stem) {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  void* library = nullptr;
  std::vector<std::pair<Slot*, Slot>> found;
  for (const auto& [file, name, slot] : kImports) {
    if (!file.starts_with(stem) || *slot != Unloaded) continue;
    if (library == nullptr) library = dlopen(std::string(file).c_str(), RTLD_NOW);
    void* const address = library != nullptr ? dlsym(library, name) : nullptr;
    if (address == nullptr)
      return absl::FailedPreconditionError(absl::StrCat(file, " is needed: ", dlerror()));
    found.emplace_back(slot, reinterpret_cast<Slot>(address));
  }
  for (const auto& [slot, address] : found) *slot = address;
  return absl::OkStatus();
}

// The runtime must be there when the kernels register themselves, or not at all. It is under 1 MB.
[[gnu::constructor(101)]] void LoadRuntimeFirst() { LoadCudaRuntime().IgnoreError(); }

}  // namespace

absl::Status LoadCudaRuntime() {
  static const auto* const status = new absl::Status(Load("libcudart."));
  return *status;
}

absl::Status LoadCudaLibraries() {
  WEIR_RETURN_IF_ERROR(LoadCudaRuntime());
  for (const std::string_view stem : {"libcublas.", "libcusolver.", "libnvrtc."})
    WEIR_RETURN_IF_ERROR(Load(stem));
  return absl::OkStatus();
}

absl::Status LoadNccl() { return Load("libnccl."); }

}  // namespace weir
