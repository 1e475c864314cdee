// One card's generated kernels and libraries' plans: made once, off the actor, and kept.

#ifndef WEIR_KERNELS_COMPILER_MODULE_CACHE_H_
#define WEIR_KERNELS_COMPILER_MODULE_CACHE_H_

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "async/worker.h"
#include "base/lru.h"
#include "kernels/compiler/cuda_module.h"
#include "kernels/compiler/disk_cache.h"
#include "kernels/compiler/nvrtc.h"
#include "weir/future.h"

namespace weir {

// A module that may still be compiling. Thread-safe.
class Module {
 public:
  // Nothing if it is loaded. Otherwise a future that a compiler thread completes.
  std::optional<Future<void>> Pending();

  // Only once it is loaded.
  template <typename T = CudaModule>
  const T* code() const {
    return static_cast<const T*>(code_.get());
  }

 private:
  friend class ModuleCache;
  void Finish(const absl::StatusOr<std::shared_ptr<const void>>& code);

  std::mutex mutex_;
  std::optional<absl::Status> outcome_;
  std::vector<Promise<void>> waiting_;
  std::shared_ptr<const void> code_;
};

// Thread-safe. A failure is not kept. Destruction cancels what has not started compiling.
class ModuleCache {
 public:
  using Loader = std::function<absl::StatusOr<std::shared_ptr<const CudaModule>>(
      const ModuleSource&, const std::string& cubin)>;

  using Builder = std::function<absl::StatusOr<std::shared_ptr<const void>>(int ordinal)>;

  struct Options {
    int ordinal = 0;
    int compute_capability = 0;
    std::filesystem::path folder;
    Loader load;
    int multiprocessors = 1;
    // Tests lower it, to run the kernels that an older card would get.
    int newest_capability = std::numeric_limits<int>::max();
    size_t most_modules = 1024;  // The least recently used go, once no step holds them.
  };

  explicit ModuleCache(Options options);
  ~ModuleCache();

  // The compute capability by which kernels are chosen, such as 90 for 9.0.
  int capability() const {
    return std::min(options_.compute_capability, options_.newest_capability);
  }
  int multiprocessors() const { return options_.multiprocessors; }

  // `write_source` is called at once, and only on a miss.
  std::shared_ptr<Module> Get(const std::string& signature,
                              absl::FunctionRef<ModuleSource()> write_source);

  // The same for what a library compiles. On a miss, a compiler thread calls `build`.
  std::shared_ptr<Module> GetBuilt(const std::string& signature, const Builder& build) {
    return Find(signature, [&] { return build; });
  }

  // What has not started compiling fails with Cancelled.
  void Cancel() { is_cancelled_ = true; }
  // Waits for what has, and lets go of every module while its library can still take it back.
  void Drain();

  // How often NVRTC has run.
  int64_t compilations() const { return compilations_; }

 private:
  struct Thread {
    std::atomic<int> jobs = 0;
    Worker worker{"weir-compile"};
  };

  std::shared_ptr<Module> Find(const std::string& signature, absl::FunctionRef<Builder()> on_miss);
  absl::StatusOr<std::shared_ptr<const CudaModule>> Build(const ModuleSource& source);
  void Forget(const std::string& signature);
  void Post(Mailbox::Message job);

  const Options options_;
  const CompilerTarget target_;
  const DiskCache disk_;
  std::atomic<int64_t> compilations_ = 0;
  std::atomic<bool> is_cancelled_ = false;
  std::mutex mutex_;
  Lru<std::string, std::shared_ptr<Module>> modules_;  // By signature.
  std::vector<Thread> threads_;
};

}  // namespace weir

#endif  // WEIR_KERNELS_COMPILER_MODULE_CACHE_H_
