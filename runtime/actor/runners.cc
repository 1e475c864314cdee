#include "runtime/actor/runners.h"

#include <string>
#include <utility>

#include "async/worker.h"
#include "base/status.h"
#include "kernels/kernel.h"
#include "runtime/tuning.h"

namespace weir {

struct BlockingPool::Thread {
  explicit Thread(size_t index) : name(absl::StrCat("task", index)), worker("weir-" + name) {}

  const std::string name;
  // Made by the thread when first needed, because that is slow. Only Weir's own kernels get a
  // stream with library handles, which take device memory.
  std::shared_ptr<void> pinned;
  std::unique_ptr<Stream> task_stream, library_stream;
  Worker worker;
};

BlockingPool::BlockingPool(Device& device, Mailbox& actor) : device_(device), actor_(actor) {}
BlockingPool::~BlockingPool() = default;

void BlockingPool::Run(bool needs_libraries, Work work, Done done) {
  const Clock::time_point start = Clock::now();
  if (idle_.empty()) {
    const absl::Status made = CatchExceptions([&] {
      idle_.push_back(std::make_unique<Thread>(threads_made_++));
      return absl::OkStatus();
    });
    if (!made.ok()) return done({Annotate(made, "starting a thread")});
  }
  // The job owns its thread, and hands it back with the outcome.
  Thread* const thread = idle_.back().release();
  idle_.pop_back();
  thread->worker.Post([this, thread, start, needs_libraries, work = std::move(work),
                       done = std::move(done)]() mutable {
    absl::Status outcome = RunOn(*thread, needs_libraries, std::exchange(work, nullptr));
    // This thread may be the only one with work on the device, and so the first to hear.
    Stream* const stream =
        thread->task_stream != nullptr ? thread->task_stream.get() : thread->library_stream.get();
    absl::Status health =
        outcome.ok() || stream == nullptr ? absl::OkStatus() : Synchronize(*stream);
    actor_.Post([this, thread, start, outcome = std::move(outcome), health = std::move(health),
                 done = std::move(done)]() mutable {
      const std::string name = thread->name;
      Return(std::unique_ptr<Thread>(thread));
      done({outcome, health, name, start, Clock::now()});
    });
  });
}

void BlockingPool::Return(std::unique_ptr<Thread> thread) {
  if (idle_.size() < kMostIdleThreads) return idle_.push_back(std::move(thread));
  idle_.front()->worker.Post([surplus = std::move(thread)] {});  // Destroying one waits.
}

absl::Status BlockingPool::RunOn(Thread& thread, bool needs_libraries, Work work) {
  if (thread.pinned == nullptr) {
    device_.AdoptThread();
    WEIR_ASSIGN_OR_RETURN(thread.pinned, device_.AllocateHost(sizeof(Verdict)));
  }
  std::unique_ptr<Stream>& stream = needs_libraries ? thread.library_stream : thread.task_stream;
  if (stream == nullptr) {
    WEIR_ASSIGN_OR_RETURN(
        stream,
        device_.CreateStream({.name = thread.name,
                              .libraries = needs_libraries ? StreamOptions::Libraries::kAll
                                                           : StreamOptions::Libraries::kNone}));
  }
  return work(*stream, thread.pinned.get());
}

}  // namespace weir
