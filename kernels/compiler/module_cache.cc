#include "kernels/compiler/module_cache.h"

#include <algorithm>
#include <utility>

#include "async/parallel.h"
#include "base/status.h"
#include "kernels/compiler/nvrtc.h"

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
      disk_(options_.folder),
      threads_(std::clamp(CoreCount() / 2, 2, 8)) {
  Post([this] { WarmUpCompiler(options_.compute_capability); });
}

ModuleCache::~ModuleCache() { Cancel(); }

void ModuleCache::Drain() {
  for (Thread& thread : threads_) {
    for (int jobs = thread.jobs; jobs > 0; jobs = thread.jobs) thread.jobs.wait(jobs);
  }
  std::list<Entry> unloaded;
  const std::scoped_lock lock(mutex_);
  by_signature_.clear();
  unloaded.swap(entries_);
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
  if (const auto found = by_signature_.find(signature); found != by_signature_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->module;
  }
  auto module = std::make_shared<Module>();
  Post([this, signature, module, build = on_miss()] {
    const auto code = is_cancelled_ ? absl::CancelledError("the runtime was shut down")
                                    : CatchExceptions([&] { return build(options_.ordinal); });
    if (!code.ok()) Forget(signature);
    module->Finish(code);
  });
  entries_.push_front({signature, module});
  by_signature_[entries_.front().signature] = entries_.begin();
  if (entries_.size() > options_.most_modules) {
    by_signature_.erase(entries_.back().signature);
    Post([unloaded = std::move(entries_.back().module)] {});  // Unloading may wait for the card.
    entries_.pop_back();
  }
  return module;
}

void ModuleCache::Forget(const std::string& signature) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_signature_.extract(signature)) entries_.erase(found.mapped());
}

absl::StatusOr<std::shared_ptr<const CudaModule>> ModuleCache::Build(const ModuleSource& source) {
  const Key key =
      Key::Digest(absl::StrCat(CompilerIdentity(options_.compute_capability), "\n", source.text));
  if (const std::optional<std::string> kept = disk_.Find(key)) {
    if (auto code = options_.load(source, *kept); code.ok()) return code;
  }
  ++compilations_;
  WEIR_ASSIGN_OR_RETURN(const std::string cubin,
                        CompileCubin(source.text, options_.compute_capability));
  disk_.Store(key, cubin);
  return options_.load(source, cubin);
}

}  // namespace weir
