// Custom tasks for tests, on either kind of device.

#ifndef WEIR_TESTS_SUPPORT_TASKS_H_
#define WEIR_TESTS_SUPPORT_TASKS_H_

#include <cstdint>
#include <memory>

#include "tests/support/runtime_test.h"

namespace weir {

// Sets every byte of `output`, as a task must: on the context's stream.
void SetBytes(const TaskContext& context, const View& output, uint8_t byte);
// The same through a lease, whose stream is null on the CPU.
void SetBytes(CUstream_st* stream, const View& output, uint8_t byte);
HostMatrix ReadCells(CUstream_st* stream, const View& cells);
// A double whose bytes are all `byte`.
double OfBytes(uint8_t byte);

// Something that the host and a running kernel can both raise and see.
class Flag {
 public:
  explicit Flag(TestDevice device);

  void Raise() const;
  // Says whether it was raised within 20 s.
  bool Await() const;

  // A 1 x 1 task that raises this flag, and keeps its stream busy until `awaited` is raised. Its
  // value is 1, or 0 if it gave up.
  Matrix RaiseAndAwait(const Flag& awaited) const;

 private:
  std::shared_ptr<int> word_;
};

}  // namespace weir

#endif  // WEIR_TESTS_SUPPORT_TASKS_H_
