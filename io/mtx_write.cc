// Writing a Matrix Market file.

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/errors.h"
#include "io/file.h"
#include "weir/matrix_market.h"

namespace weir {
namespace {

// Formats lines of numbers, and appends them to a file in chunks. The last chunk needs Flush().
class LineWriter {
 public:
  explicit LineWriter(AppendBytes append) : append_(append) {}

  absl::Status Write(auto... numbers) {
    (Add(numbers), ...);
    chunk_.back() = '\n';
    return chunk_.size() < kChunkBytes ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    WEIR_RETURN_IF_ERROR(append_(chunk_));
    chunk_.clear();
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kChunkBytes = size_t{1} << 16;

  template <typename T>
  void Add(T cell) {
    const scalar::ComputeType<T> number = cell;
    std::array<char, 32> text = {};  // The longest, a double, takes 24.
    chunk_.append(text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr);
    chunk_ += ' ';
  }

  AppendBytes append_;
  std::string chunk_;
};

template <typename T>
absl::Status WriteCoordinates(const HostMatrix& matrix, LineWriter& lines) {
  const absl::Span<const T> values = matrix.values<T>();
  WEIR_RETURN_IF_ERROR(lines.Write(matrix.rows(), matrix.cols(), values.size()));
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    for (int64_t i = matrix.offset(row), end = matrix.offset(row + 1); i < end; ++i)
      WEIR_RETURN_IF_ERROR(lines.Write(row + 1, matrix.column(i) + 1, values[i]));
  }
  return lines.Flush();
}

template <typename T>
absl::Status WriteArray(const HostMatrix& matrix, LineWriter& lines) {
  const absl::Span<const T> values = matrix.values<T>();
  WEIR_RETURN_IF_ERROR(lines.Write(matrix.rows(), matrix.cols()));
  // A matrix without rows may still have 2^48 columns.
  for (int64_t col = 0; col < matrix.cols() && !values.empty(); ++col) {
    for (int64_t row = 0; row < matrix.rows(); ++row)
      WEIR_RETURN_IF_ERROR(lines.Write(values[row * matrix.cols() + col]));
  }
  return lines.Flush();
}

absl::Status Write(const std::filesystem::path& path, const HostMatrix& matrix) {
  WEIR_RETURN_IF_ERROR(matrix.status());
  const std::string banner =
      absl::StrCat("%%MatrixMarket matrix ", matrix.is_sparse() ? "coordinate " : "array ",
                   IsFloating(matrix.dtype()) ? "real" : "integer", " general\n");
  return ReplaceFileInPieces(path, [&](AppendBytes append) {
    WEIR_RETURN_IF_ERROR(append(banner));
    LineWriter lines(append);
    return WithCellType(matrix.dtype(), [&]<typename T>(T) {
      return matrix.is_sparse() ? WriteCoordinates<T>(matrix, lines) : WriteArray<T>(matrix, lines);
    });
  });
}

}  // namespace

absl::Status WriteMatrixMarket(const std::filesystem::path& path, const HostMatrix& matrix) {
  return NameFile(CatchExceptions([&] { return Write(path, matrix); }), path);
}

}  // namespace weir
