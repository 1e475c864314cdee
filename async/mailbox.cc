#include "async/mailbox.h"

#include <utility>

namespace weir {

bool Mailbox::Post(Message message) {
  const auto lock = LockSoon(mutex_);
  if (closed_) return false;
  messages_.push_back(std::move(message));
  has_mail_.store(true, std::memory_order_release);
  posted_.notify_one();  // Under the lock: the message may be what destroys this box.
  return true;
}

void Mailbox::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  posted_.notify_one();
}

bool Mailbox::RunPending() {
  if (!HasMail()) return false;
  {
    const auto lock = LockSoon(mutex_);
    running_.swap(messages_);
    has_mail_.store(false, std::memory_order_relaxed);
  }
  for (Message& message : running_) std::exchange(message, nullptr)();
  running_.clear();
  return true;
}

bool Mailbox::Wait(std::optional<Clock::time_point> deadline) {
  std::unique_lock lock(mutex_);
  const auto woken = [this] { return closed_ || !messages_.empty(); };
  if (deadline.has_value()) {
    posted_.wait_until(lock, *deadline, woken);
  } else {
    posted_.wait(lock, woken);
  }
  return !closed_ || !messages_.empty();
}

}  // namespace weir
