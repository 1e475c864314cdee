#include "runtime/interop/writer_turn.h"

#include <mutex>
#include <utility>
#include "absl/container/flat_hash_set.h"

namespace weir {
namespace {

constinit std::mutex turns_mutex;

// A thread that is still waiting asks more often than this.
constexpr std::chrono::seconds kAwaitedFor{3};

}  // namespace

struct WriterTurn::Thread {
  std::weak_ptr<WriterTurn> awaited;
  Clock::time_point last_asked;
};

const std::shared_ptr<WriterTurn::Thread>& WriterTurn::ThisThread() {
  static thread_local const auto thread = std::make_shared<Thread>();
  return thread;
}

std::pair<std::shared_ptr<WriterTurn>, Future<void>> WriterTurn::Join(
    absl::Span<Line* const> lines) {
  const auto turn = std::make_shared<WriterTurn>();
  auto [come, future] = Promise<void>::Create();
  const std::scoped_lock lock(turns_mutex);
  for (Line* line : lines) {
    const std::shared_ptr<WriterTurn> last = std::exchange(*line, turn).lock();
    if (last == nullptr || last->has_ended_) continue;
    last->behind_.push_back(turn);
    turn->ahead_.push_back(last);
  }
  turn->missing_ = turn->ahead_.size();
  if (turn->missing_ == 0) come.Set(absl::OkStatus());
  turn->come_ = std::move(come);
  return {turn, std::move(future)};
}

bool WriterTurn::IsEmpty(const Line& line) {
  const std::scoped_lock lock(turns_mutex);
  const std::shared_ptr<WriterTurn> last = line.lock();
  return last == nullptr || last->has_ended_;
}

void WriterTurn::NoteHolder() {
  const std::scoped_lock lock(turns_mutex);
  holder_ = ThisThread();
}

void WriterTurn::ForgetHolder() {
  const std::scoped_lock lock(turns_mutex);
  holder_ = nullptr;
}

void WriterTurn::SetHeld(bool is_held) {
  const std::scoped_lock lock(turns_mutex);
  is_held_ = is_held;
}

void WriterTurn::End() {
  std::vector<Promise<void>> come;
  std::unique_lock lock(turns_mutex);
  has_ended_ = true;
  for (const std::shared_ptr<WriterTurn>& next : std::exchange(behind_, {})) {
    if (--next->missing_ > 0) continue;
    next->ahead_.clear();
    come.push_back(std::move(next->come_));
  }
  lock.unlock();
  for (Promise<void>& promise : come) promise.Set(absl::OkStatus());
}

// Through the writers ahead, and through what their holders are waiting for.
bool WriterTurn::WaitsFor(const Thread& thread) const {
  absl::flat_hash_set<const WriterTurn*> seen;
  std::vector<std::weak_ptr<WriterTurn>> pending = ahead_;
  while (!pending.empty()) {
    const std::shared_ptr<WriterTurn> turn = pending.back().lock();
    pending.pop_back();
    if (turn == nullptr || turn->has_ended_ || !seen.insert(turn.get()).second) continue;
    pending.insert(pending.end(), turn->ahead_.begin(), turn->ahead_.end());
    if (!turn->is_held_ || turn->holder_ == nullptr) continue;
    if (turn->holder_.get() == &thread) return true;
    if (Clock::now() - turn->holder_->last_asked > kAwaitedFor) continue;
    if (const std::shared_ptr<WriterTurn> awaited = turn->holder_->awaited.lock())
      pending.insert(pending.end(), awaited->ahead_.begin(), awaited->ahead_.end());
  }
  return false;
}

internal::DeadlockCheck WriterTurn::MakeDeadlockCheck() {
  return std::make_shared<absl::AnyInvocable<absl::Status() const>>([weak = weak_from_this()] {
    const std::shared_ptr<WriterTurn> turn = weak.lock();
    const std::scoped_lock lock(turns_mutex);
    Thread& thread = *ThisThread();
    const bool is_deadlocked = turn != nullptr && turn->WaitsFor(thread);
    thread = {is_deadlocked ? nullptr : turn, Clock::now()};
    if (!is_deadlocked) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "waiting would deadlock: this write comes after a lease that this thread has not ended");
  });
}

}  // namespace weir
