// Makes the system seem to run out of threads.

#ifndef WEIR_TESTS_SUPPORT_THREAD_SHORTAGE_H_
#define WEIR_TESTS_SUPPORT_THREAD_SHORTAGE_H_

#include <cstddef>

namespace weir {

// While one lives, starting a thread fails with this probability, as at the process's limit. The
// thread that made it is spared, unless it says otherwise.
class ThreadShortage {
 public:
  explicit ThreadShortage(double probability = 1, bool spares_this_thread = true);
  ~ThreadShortage();
  ThreadShortage(const ThreadShortage&) = delete;
  ThreadShortage& operator=(const ThreadShortage&) = delete;

  // How many starts have failed so far, in this process.
  static int refusals();
};

// How many this process has.
size_t CountThreads();

}  // namespace weir

#endif  // WEIR_TESTS_SUPPORT_THREAD_SHORTAGE_H_
