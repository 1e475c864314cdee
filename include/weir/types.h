// Cell types, shapes and views.

#ifndef WEIR_TYPES_H_
#define WEIR_TYPES_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "weir/half.h"

#pragma GCC visibility push(default)
namespace weir {

// kHalf and kBFloat16 are stored in 16 bits and computed in float: an operator gives what it would
// for the same cells as floats, rounded to the type. Arithmetic on integers wraps round.
enum class DType : uint8_t { kFloat, kDouble, kInt64, kHalf, kBFloat16, kInt32, kUint8 };

template <typename T>
concept CellType = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, int64_t> ||
                   std::same_as<T, Half> || std::same_as<T, BFloat16> || std::same_as<T, int32_t> ||
                   std::same_as<T, uint8_t>;

template <CellType T>
inline constexpr DType kDTypeOf = [] {
  if constexpr (std::same_as<T, float>) return DType::kFloat;
  if constexpr (std::same_as<T, double>) return DType::kDouble;
  if constexpr (std::same_as<T, int64_t>) return DType::kInt64;
  if constexpr (std::same_as<T, Half>) return DType::kHalf;
  if constexpr (std::same_as<T, BFloat16>) return DType::kBFloat16;
  if constexpr (std::same_as<T, int32_t>) return DType::kInt32;
  if constexpr (std::same_as<T, uint8_t>) return DType::kUint8;
}();

constexpr size_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kUint8:
      return 1;
    case DType::kHalf:
    case DType::kBFloat16:
      return 2;
    case DType::kFloat:
    case DType::kInt32:
      return 4;
    case DType::kDouble:
    case DType::kInt64:
      return 8;
  }
  return 0;
}

// "float", "double", "int64", "half", "bfloat16", "int32" or "uint8".
std::string_view Name(DType dtype);

// A parameter that takes any number, and keeps every digit of an integer.
class Number {
 public:
  template <std::convertible_to<double> T>
  // NOLINTNEXTLINE(google-explicit-constructor)
  Number(const T& number) : real_(static_cast<double>(number)) {
    if constexpr (std::integral<T>) {
      if (std::signed_integral<T> || static_cast<int64_t>(number) >= 0)
        whole_ = static_cast<int64_t>(number);
    }
  }

  double real() const { return real_; }
  // Set if it was given as an integer that an int64 holds.
  const std::optional<int64_t>& whole() const { return whole_; }

 private:
  double real_;
  std::optional<int64_t> whole_;
};

// What a reduction, scan or sort works on.
enum class Axis : uint8_t {
  kAll,      // All cells together, in row-major order.
  kEachRow,  // Each row by itself. A reduction gives rows x 1.
  kEachCol,  // Each column by itself. A reduction gives 1 x cols.
};

// The size, cell type and format of a matrix.
struct Shape {
  static constexpr int64_t kDense = -1;

  int64_t rows = 0;
  int64_t cols = 0;
  DType dtype = DType::kDouble;
  // How many cells a sparse matrix stores. For a Matrix that is computed, this is an estimate.
  int64_t entries = kDense;

  bool is_sparse() const { return entries != kDense; }
  int64_t cells() const { return rows * cols; }
  size_t bytes() const {
    return is_sparse() ? SparseBytes() : static_cast<size_t>(cells()) * SizeOf(dtype);
  }
  // Of a sparse matrix's offsets and columns: 4 where they fit, and otherwise 8.
  size_t index_bytes() const;

  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  size_t SparseBytes() const;
};

// Compressed sparse rows. Row i has the entries from offsets[i] up to offsets[i + 1], in ascending
// order of their columns. Indices are int32_t or int64_t, as Shape::index_bytes() says.
struct CsrArrays {
  void* offsets = nullptr;  // One more than there are rows. The first is 0.
  void* columns = nullptr;
  void* values = nullptr;
};

// Cells that someone else owns, in the memory of the device that runs the code receiving the view.
// Dense ones are row-major and contiguous; `data` is aligned to one cell, and may be null if there
// are no cells. A sparse matrix's three arrays lie in one block, which starts at `data`.
struct View : Shape {
  void* data = nullptr;

  template <CellType T>
  T* as() const {
    return static_cast<T*>(data);
  }
  CsrArrays csr() const;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_TYPES_H_
