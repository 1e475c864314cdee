#include "weir/npy.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/cells.h"
#include "io/errors.h"
#include "io/file.h"
#include "io/npy_header.h"

namespace weir {
namespace {

// Copies a column-major tile to rows that lie `stride` cells apart. Few columns are in use at a
// time because, when `rows` is a power of two, they all compete for one cache set.
template <typename T>
void Transpose(const T* tile, int64_t rows, int64_t cols, T* out, int64_t stride) {
  constexpr int64_t kBlock = 8;
  for (int64_t top = 0; top < rows; top += kBlock) {
    const int64_t bottom = std::min(top + kBlock, rows);
    for (int64_t left = 0; left < cols; left += kBlock) {
      const int64_t right = std::min(left + kBlock, cols);
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t col = left; col < right; ++col)
          out[row * stride + col] = tile[col * rows + row];
      }
    }
  }
}

// Reading in the file's order would put each cell of a long column on a cache line of its own. So
// this reads tiles, wide enough to fill whole lines of the result. The matrix must have cells.
template <typename T>
absl::Status ReadColumnMajor(CellReader& reader, int64_t file_rows, int64_t first_row,
                             const Shape& shape, T* out) {
  constexpr int64_t kMinTileCols = 32;
  const int64_t tile_cols =
      std::min(shape.cols, std::max(kMinTileCols, CellReader::kChunkCells / shape.rows));
  const int64_t tile_rows = std::min(shape.rows, CellReader::kChunkCells / tile_cols);
  std::vector<T> tile(tile_rows * tile_cols);
  for (int64_t left = 0; left < shape.cols; left += tile_cols) {
    const int64_t cols = std::min(tile_cols, shape.cols - left);
    for (int64_t top = 0; top < shape.rows; top += tile_rows) {
      const int64_t rows = std::min(tile_rows, shape.rows - top);
      // Whole columns are adjacent in the file, so one read takes them all.
      const int64_t cols_per_read = rows == file_rows ? cols : 1;
      for (int64_t col = 0; col < cols; col += cols_per_read) {
        WEIR_RETURN_IF_ERROR(reader.Read((left + col) * file_rows + first_row + top,
                                         cols_per_read * rows, &tile[col * rows]));
      }
      Transpose(tile.data(), rows, cols, out + top * shape.cols + left, shape.cols);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<HostMatrix> Read(const std::filesystem::path& path, const NpyOptions& options) {
  WEIR_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  WEIR_ASSIGN_OR_RETURN(const StoredArray header, npy::ReadHeader(file));
  const int64_t first = options.first_row;
  if (first < 0 || first > header.rows || options.rows.value_or(0) < 0 ||
      options.rows.value_or(0) > header.rows - first) {
    return absl::InvalidArgumentError(
        absl::StrCat("the rows asked for are not among the array's ", header.rows));
  }
  const Shape shape = {.rows = options.rows.value_or(header.rows - first),
                       .cols = header.cols,
                       .dtype = options.dtype.value_or(DefaultDType(header.format))};
  WEIR_RETURN_IF_ERROR(CheckFitsInMemory(shape, shape.bytes()));
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells, AllocateHostMemory(shape.bytes()));
  CellReader reader(file, header, shape.dtype);
  if (header.fortran_order && header.rows > 1 && shape.rows > 0 && shape.cols > 1) {
    WEIR_RETURN_IF_ERROR(WithCellType(shape.dtype, [&]<typename T>(T) {
      return ReadColumnMajor(reader, header.rows, first, shape, static_cast<T*>(cells.get()));
    }));
  } else {
    WEIR_RETURN_IF_ERROR(reader.Read(first * shape.cols, shape.cells(), cells.get()));
  }
  return HostMatrix::Shared(shape, std::move(cells));
}

absl::Status Write(const std::filesystem::path& path, const HostMatrix& matrix) {
  WEIR_RETURN_IF_ERROR(matrix.status());
  if (matrix.is_sparse()) {
    return absl::InvalidArgumentError(
        "the matrix is sparse, and an .npy file holds a dense array; use WriteMatrixMarket");
  }
  if (InfoOf(matrix.dtype()).numpy == 0) {
    return absl::InvalidArgumentError(absl::StrCat("NumPy has no ", Name(matrix.dtype()),
                                                   "; use Cast to get float, or WriteSafetensors"));
  }
  const std::string_view cells(static_cast<const char*>(matrix.cells().get()),
                               matrix.shape().bytes());
  return ReplaceFile(path, {npy::FormatHeader(matrix.shape()), cells});
}

}  // namespace

absl::StatusOr<HostMatrix> ReadNpy(const std::filesystem::path& path, const NpyOptions& options) {
  absl::StatusOr<HostMatrix> matrix = CatchExceptions([&] { return Read(path, options); });
  if (!matrix.ok()) return NameFile(matrix.status(), path);
  return matrix;
}

absl::StatusOr<Shape> ReadNpyShape(const std::filesystem::path& path) {
  const absl::StatusOr<Shape> shape = CatchExceptions([&]() -> absl::StatusOr<Shape> {
    WEIR_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
    WEIR_ASSIGN_OR_RETURN(const StoredArray header, npy::ReadHeader(file));
    return Shape{header.rows, header.cols, DefaultDType(header.format)};
  });
  return shape.ok() ? shape : NameFile(shape.status(), path);
}

absl::Status WriteNpy(const std::filesystem::path& path, const HostMatrix& matrix) {
  return NameFile(CatchExceptions([&] { return Write(path, matrix); }), path);
}

}  // namespace weir
