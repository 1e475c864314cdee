// An absl::Status drops its reference inside the prebuilt Abseil, where ThreadSanitizer cannot see
// the atomic that orders one thread's last read before another's delete. That build wraps the call
// in a lock, which it can see.

#ifdef __SANITIZE_THREAD__

#include <array>
#include <cstdint>
#include <mutex>

#define WEIR_STATUS_UNREF "_ZNK4absl12lts_2026010715status_internal9StatusRep5UnrefEv"

void RealUnref(const void* status) asm("__real_" WEIR_STATUS_UNREF);
void LockedUnref(const void* status) asm("__wrap_" WEIR_STATUS_UNREF);

// NVRTC sets its mutexes up under atomics that ThreadSanitizer cannot see either.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() { return "race:libnvrtc.so"; }

void LockedUnref(const void* status) {
  // Many locks, so that unrelated statuses seldom order threads and hide a real race.
  static std::array<std::mutex, 1021> locks;
  const std::scoped_lock lock(locks[reinterpret_cast<uintptr_t>(status) % locks.size()]);
  RealUnref(status);
}

#endif
