// Stopping runtimes before exit() takes apart the libraries that their threads are using.

#ifndef WEIR_BASE_AT_EXIT_H_
#define WEIR_BASE_AT_EXIT_H_

#include <functional>

namespace weir {

// Thread-safe. exit() gives all the calls 5 seconds, since one may be waiting for the very thread
// that is exiting. None is made in a forked child.
void RunAtExit(const void* owner, std::function<void()> stop);
void ForgetAtExit(const void* owner);

// Off the main thread, exit() first runs the handlers of libraries that started after the last
// RunAtExit(). Call this once one has, to come before it again.
void RenewExitHandler();

}  // namespace weir

#endif  // WEIR_BASE_AT_EXIT_H_
