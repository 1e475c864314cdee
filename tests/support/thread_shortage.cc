#include "tests/support/thread_shortage.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <iterator>

namespace weir {
namespace {

constinit std::atomic<double> failing_share = 0;
constinit std::atomic<int> attempts = 0;
constinit std::atomic<int> refused = 0;
constinit thread_local bool is_spared = false;

// Multiples of the golden ratio spread evenly over any interval.
bool RefusesThread() {
  if (is_spared || std::fmod(++attempts * 0.6180339887, 1.0) >= failing_share) return false;
  ++refused;
  return true;
}

}  // namespace

ThreadShortage::ThreadShortage(double probability, bool spares_this_thread) {
  is_spared = spares_this_thread;
  failing_share = probability;
}

ThreadShortage::~ThreadShortage() {
  failing_share = 0;
  is_spared = false;
}

int ThreadShortage::refusals() { return refused; }

size_t CountThreads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

}  // namespace weir

// In place of the C library's, for every library in the process.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*run)(void*),
                                                             void* argument) noexcept {
  static const auto create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return weir::RefusesThread() ? EAGAIN : create(thread, attributes, run, argument);
}
