// The order in which a variable's writers go.

#ifndef WEIR_RUNTIME_INTEROP_WRITER_TURN_H_
#define WEIR_RUNTIME_INTEROP_WRITER_TURN_H_

#include <memory>
#include <vector>
#include "absl/types/span.h"
#include "async/spin.h"
#include "weir/future.h"

namespace weir {

// One writer's place in the lines of its variables. Thread-safe. One lock serves all lines, so
// writers of several variables stand in the same order in each.
class WriterTurn : public std::enable_shared_from_this<WriterTurn> {
 public:
  using Line = std::weak_ptr<WriterTurn>;  // Its last writer.

  // The future completes, on the thread that ends the last of them, once those ahead have ended.
  static std::pair<std::shared_ptr<WriterTurn>, Future<void>> Join(absl::Span<Line* const> lines);

  static bool IsEmpty(const Line& line);

  // For a lease: this thread seems to be the one to end it.
  void NoteHolder();
  void ForgetHolder();
  // For a lease: whether it is granted, and its holder has yet to end it.
  void SetHeld(bool is_held);
  void End();

  // For a future that completes only after this turn has come.
  internal::DeadlockCheck MakeDeadlockCheck();

 private:
  struct Thread;

  static const std::shared_ptr<Thread>& ThisThread();
  // Requires the lock.
  bool WaitsFor(const Thread& thread) const;

  std::vector<std::weak_ptr<WriterTurn>> ahead_;
  std::vector<std::shared_ptr<WriterTurn>> behind_;
  size_t missing_ = 0;  // Of `ahead_`, those that have not ended.
  Promise<void> come_;
  std::shared_ptr<Thread> holder_;
  bool is_held_ = false;
  bool has_ended_ = false;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_INTEROP_WRITER_TURN_H_
