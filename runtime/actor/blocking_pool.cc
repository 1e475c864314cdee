#include "runtime/actor/blocking_pool.h"

#include <string>
#include <utility>

#include "async/worker.h"
#include "base/status.h"
#include "memory/stream_worker.h"

namespace weir {

struct BlockingPool::Thread {
  explicit Thread(size_t index) : name(absl::StrCat("task", index)), worker("weir-" + name) {}

  const std::string name;
  // Made by the thread when first needed, because that is slow. Only Weir's own kernels get a
  // stream with library handles, which take device memory.
  std::shared_ptr<void> slot;
  std::unique_ptr<Stream> task_stream, library_stream;
  Worker worker;
};

BlockingPool::BlockingPool(Device& device, Mailbox& actor) : device_(device), actor_(actor) {}
BlockingPool::~BlockingPool() = default;

void BlockingPool::Run(Step& step, Events after, Done done) {
  if (idle_.empty()) {
    const absl::Status made = CatchExceptions([&] {
      idle_.push_back(std::make_unique<Thread>(threads_made_++));
      return absl::OkStatus();
    });
    if (!made.ok()) return done(Annotate(made, "starting a thread"), absl::OkStatus(), "");
  }
  // The job owns its thread, and hands it back with the outcome.
  Thread* const thread = idle_.back().release();
  idle_.pop_back();
  thread->worker.Post(
      [this, thread, &step, after = std::move(after), done = std::move(done)]() mutable {
        absl::Status outcome = RunOn(*thread, step, std::exchange(after, {}));
        // This thread may be the only one with work on the device, and so the first to hear.
        Stream* const stream = thread->task_stream != nullptr ? thread->task_stream.get()
                                                              : thread->library_stream.get();
        absl::Status health =
            outcome.ok() || stream == nullptr ? absl::OkStatus() : Synchronize(*stream);
        actor_.Post([this, thread, outcome = std::move(outcome), health = std::move(health),
                     done = std::move(done)]() mutable {
          const std::string name = thread->name;
          Return(std::unique_ptr<Thread>(thread));
          done(outcome, health, name);
        });
      });
}

void BlockingPool::Return(std::unique_ptr<Thread> thread) {
  constexpr size_t kMostIdle = 16;
  if (idle_.size() < kMostIdle) return idle_.push_back(std::move(thread));
  idle_.front()->worker.Post([surplus = std::move(thread)] {});  // Destroying one waits.
}

absl::Status BlockingPool::RunOn(Thread& thread, Step& step, const Events& after) {
  if (thread.slot == nullptr) {
    device_.AdoptThread();
    WEIR_ASSIGN_OR_RETURN(thread.slot, device_.AllocateHost(sizeof(Verdict)));
  }
  const bool is_task = step.kernel->traits().runs_user_code;
  std::unique_ptr<Stream>& stream = is_task ? thread.task_stream : thread.library_stream;
  if (stream == nullptr) {
    WEIR_ASSIGN_OR_RETURN(
        stream, device_.CreateStream({.name = thread.name,
                                      .libraries = is_task ? StreamOptions::Libraries::kNone
                                                           : StreamOptions::Libraries::kAll}));
  }
  WEIR_RETURN_IF_ERROR(
      RunToCompletion(*stream, after, [&] { return Enqueue(step, *stream, thread.slot.get()); }));
  return Outcome(step, thread.slot.get());
}

}  // namespace weir
