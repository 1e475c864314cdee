// Ways to keep work waiting, and to see what has run.

#ifndef WEIR_TESTS_SERVING_HOLDUPS_H_
#define WEIR_TESTS_SERVING_HOLDUPS_H_

#include <atomic>
#include <memory>
#include <string>

#include "tests/support/tasks.h"

namespace weir {

// Whatever is built on zero() cannot be launched until Open().
class Barrier {
 public:
  ~Barrier() { Open(); }

  const Matrix& zero() const { return zero_; }
  void AwaitEntered() const { ASSERT_TRUE(entered_.Await()); }
  void Open() const { opened_.Raise(); }

 private:
  Flag entered_{TestDevice::kCpu};
  Flag opened_{TestDevice::kCpu};
  Matrix zero_ = Task({.name = "Barrier", .blocking = true}, [entered = entered_, opened = opened_](
                                                                 const TaskContext& context) {
                   entered.Raise();
                   SetBytes(context, context.outputs[0], 0);
                   return opened.Await() ? absl::OkStatus() : absl::UnknownError("never opened");
                 }).Apply({}, {1, 1});
};

// A task that writes zeros, and counts its calls.
class Counted {
 public:
  explicit Counted(TaskOptions options = {.name = "Counted", .pure = true})
      : task_(std::move(options), [calls = calls_](const TaskContext& context) {
          ++*calls;
          SetBytes(context, context.outputs[0], 0);
          return absl::OkStatus();
        }) {}

  Matrix operator()(const Matrix& x) const { return task_.Apply({x}, x.shape()); }
  int calls() const { return *calls_; }

 private:
  std::shared_ptr<std::atomic<int>> calls_ = std::make_shared<std::atomic<int>>(0);
  Task task_;
};

}  // namespace weir

#endif  // WEIR_TESTS_SERVING_HOLDUPS_H_
