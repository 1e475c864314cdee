#include "kernels/compiler/module_cache.h"

#include <algorithm>
#include <utility>

#include "async/parallel.h"
#include "base/at_exit.h"
#include "base/status.h"

namespace weir {

std::optional<Future<void>> Module::Pending() {
  const std::scoped_lock lock(mutex_);
  if (outcome_.has_value()) {
    if (outcome_->ok()) return std::nullopt;
    return Future<void>(*outcome_);
  }
  auto [promise, future] = Promise<void>::Create();
  waiting_.push_back(std::move(promise));
  return std::move(future);
}

void Module::Finish(const absl::StatusOr<std::shared_ptr<const void>>& code) {
  std::unique_lock lock(mutex_);
  outcome_ = code.status();
  code_ = code.value_or(nullptr);
  std::vector<Promise<void>> waiting = std::move(waiting_);
  lock.unlock();
  for (Promise<void>& promise : waiting) promise.Set(code.status());
}

ModuleCache::ModuleCache(Options options)
    : options_(std::move(options)),
      target_(CompilerTarget::For(options_.compute_capability, options_.newest_capability)),
      disk_(options_.folder),
      modules_(options_.most_modules, options_.most_modules),
      threads_(std::clamp(CoreCount() / 2, 2, 8)) {
  WarmUpCompiler(target_);
}

ModuleCache::~ModuleCache() { Cancel(); }

void ModuleCache::Drain() {
  for (Thread& thread : threads_) {
    for (int jobs = thread.jobs; jobs > 0; jobs = thread.jobs) thread.jobs.wait(jobs);
  }
  std::vector<std::shared_ptr<Module>> unloaded;
  const std::scoped_lock lock(mutex_);
  unloaded = modules_.Clear();
}

void ModuleCache::Post(Mailbox::Message job) {
  Thread& thread = *std::ranges::min_element(
      threads_, {}, [](const Thread& candidate) { return candidate.jobs.load(); });
  ++thread.jobs;
  thread.worker.Post([&thread, job = std::move(job)]() mutable {
    job();
    if (--thread.jobs == 0) thread.jobs.notify_all();
  });
}

std::shared_ptr<Module> ModuleCache::Get(const std::string& signature,
                                         absl::FunctionRef<ModuleSource()> write_source) {
  return Find(signature, [&]() -> Builder {
    return [this, source = write_source()](int) { return Build(source); };
  });
}

std::shared_ptr<Module> ModuleCache::Find(const std::string& signature,
                                          absl::FunctionRef<Builder()> on_miss) {
  const std::scoped_lock lock(mutex_);
  if (const std::shared_ptr<Module>* const found = modules_.Find(signature)) return *found;
  auto module = std::make_shared<Module>();
  Post([this, signature, module, build = on_miss()] {
    const auto code = is_cancelled_ ? absl::CancelledError("the runtime was shut down")
                                    : CatchExceptions([&] { return build(options_.ordinal); });
    RenewExitHandler();
    if (!code.ok()) Forget(signature);
    module->Finish(code);
  });
  // Unloading may wait for the card.
  if (auto unloaded = modules_.Add(signature, module, 1); !unloaded.empty())
    Post([unloaded = std::move(unloaded)] {});
  return module;
}

void ModuleCache::Forget(const std::string& signature) {
  const std::scoped_lock lock(mutex_);
  modules_.Erase(signature);
}

absl::StatusOr<std::shared_ptr<const CudaModule>> ModuleCache::Build(const ModuleSource& source) {
  const Key key = Key::Digest(absl::StrCat(CompilerIdentity(target_), "\n", source.text));
  if (const std::optional<std::string> kept = disk_.Find(key)) {
    if (auto code = options_.load(source, *kept); code.ok()) return code;
  }
  ++compilations_;
  std::string cubin;
  WEIR_RETURN_IF_ERROR(HoldingOffExit([&]() -> absl::Status {
    WEIR_ASSIGN_OR_RETURN(cubin, CompileKernels(source.text, target_));
    return absl::OkStatus();
  }));
  disk_.Store(key, cubin);
  return options_.load(source, cubin);
}

}  // namespace weir
