// The queue in front of a thread that owns some state.

#ifndef WEIR_ASYNC_MAILBOX_H_
#define WEIR_ASYNC_MAILBOX_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "async/spin.h"

namespace weir {

// Any thread posts; one thread, the owner, runs the messages in the order posted.
class Mailbox : public std::enable_shared_from_this<Mailbox> {
 public:
  using Message = absl::AnyInvocable<void()>;

  // Never blocks for long. Once closed, destroys the message and returns false.
  bool Post(Message message);

  // Refuses later messages. Those already posted can still be run.
  void Close();

  bool HasMail() const { return has_mail_.load(std::memory_order_acquire); }

  // Runs the messages posted so far, and says whether there were any.
  bool RunPending();

  // Sleeps until there is mail, the box is closed or `deadline` passes. Returns false once the box
  // is both closed and empty.
  bool Wait(std::optional<Clock::time_point> deadline = std::nullopt);

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<Message> messages_;
  std::vector<Message> running_;  // The owner's; kept for its capacity.
  std::atomic<bool> has_mail_ = false;
  bool closed_ = false;
};

}  // namespace weir

#endif  // WEIR_ASYNC_MAILBOX_H_
