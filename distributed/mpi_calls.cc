#include "distributed/mpi_calls.h"

#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "base/status.h"

namespace weir {

absl::Status MpiStatus(int error, std::string_view call) {
  if (error == MPI_SUCCESS) return absl::OkStatus();
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(error, text.data(), &length);
  return absl::InternalError(absl::StrCat(call, ": ", text.data()));
}

absl::StatusOr<bool> HasCompleted(MPI_Request& request, std::string_view call) {
  int is_complete = 0;
  WEIR_RETURN_IF_ERROR(MpiStatus(MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE), call));
  return is_complete != 0;
}

void KeepForEver(std::shared_ptr<const void> memory) {
  struct Kept {
    std::mutex mutex;
    std::vector<std::shared_ptr<const void>> blocks;
  };
  static auto* const kept = new Kept;
  const std::scoped_lock lock(kept->mutex);
  kept->blocks.push_back(std::move(memory));
}

}  // namespace weir
