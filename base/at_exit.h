// Stopping runtimes before exit() takes apart the libraries that their threads are using.

#ifndef WEIR_BASE_AT_EXIT_H_
#define WEIR_BASE_AT_EXIT_H_

#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace weir {

// Thread-safe. exit() gives all the calls 5 seconds, since one may be waiting for the very thread
// that is exiting. After that it waits only for HoldingOffExit(). None is made in a forked child.
void RunAtExit(const void* owner, std::function<void()> stop);
void ForgetAtExit(const void* owner);

// Calls `work`, and exit() waits for it however long it takes: a library that is taken apart in the
// middle of a call may hang or crash. So it must end by itself, and never wait for users' code or
// for a GPU. Once exit() has run out of patience, this returns Cancelled instead.
absl::Status HoldingOffExit(absl::FunctionRef<absl::Status()> work);

// Off the main thread, exit() first runs the handlers of libraries that started after the last
// RunAtExit(). Call this once one has, to come before it again.
void RenewExitHandler();

}  // namespace weir

#endif  // WEIR_BASE_AT_EXIT_H_
