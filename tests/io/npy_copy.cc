// Passes a file through ReadNpy and WriteNpy, for numpy_test.py.

#include <cstdio>

#include "weir/npy.h"

int main(int argc, char** argv) {
  using enum weir::DType;
  weir::NpyOptions options;
  for (weir::DType dtype : {kFloat, kDouble, kInt64, kHalf, kBFloat16, kInt32, kUint8}) {
    if (argc == 4 && weir::Name(dtype) == argv[3]) options.dtype = dtype;
  }
  if (argc != (options.dtype.has_value() ? 4 : 3)) {
    std::fputs("usage: npy_copy FROM TO [CELL_TYPE]\n", stderr);
    return 2;
  }
  const absl::StatusOr<weir::HostMatrix> matrix = weir::ReadNpy(argv[1], options);
  const absl::Status status = matrix.ok() ? weir::WriteNpy(argv[2], *matrix) : matrix.status();
  if (status.ok()) return 0;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return 1;
}
