// NumPy's .npy files. Link //io:npy.

#ifndef WEIR_NPY_H_
#define WEIR_NPY_H_

#include <filesystem>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weir/host_matrix.h"

namespace weir {

absl::StatusOr<HostMatrix> ReadNpy(const std::filesystem::path& path);

absl::Status WriteNpy(const std::filesystem::path& path, const HostMatrix& matrix);

}  // namespace weir

#endif  // WEIR_NPY_H_
