// Stopping runtimes before exit() takes apart the libraries that their threads are using.

#ifndef WEIR_RUNTIME_AT_EXIT_H_
#define WEIR_RUNTIME_AT_EXIT_H_

#include <functional>

namespace weir {

// Thread-safe. exit() gives all the calls 5 seconds, since one may be waiting for the very thread
// that is exiting. None is made in a forked child.
void RunAtExit(const void* owner, std::function<void()> stop);
void ForgetAtExit(const void* owner);

}  // namespace weir

#endif  // WEIR_RUNTIME_AT_EXIT_H_
