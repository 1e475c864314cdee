// Prints the version, how creating a runtime went, and NVIDIA's libraries that are then loaded.
// With any argument it asks for CUDA. It also uses what has failed to link beside the package.

#include <link.h>

#include <iostream>
#include <string_view>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "weir/weir.h"

int main(int argc, char**) {
  absl::Mutex mutex;
  const absl::MutexLock lock(mutex);
  std::thread([] { std::cout << "version " << weir::Version() << '\n'; }).join();
  const auto device = argc > 1 ? weir::DeviceKind::kCuda : weir::DeviceKind::kAuto;
  const auto runtime = weir::Runtime::Create({.device = device});
  std::cout << runtime.status() << '\n';
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void*) {
        const std::string_view path = library->dlpi_name;
        if (path.find("/libcu") != path.npos || path.find("/libn") != path.npos)
          std::cout << "loaded " << path << '\n';
        return 0;
      },
      nullptr);
}
