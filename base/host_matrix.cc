#include "weir/host_matrix.h"

#include <algorithm>
#include <numeric>
#include <ostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

constexpr int64_t kGap = -1;

// The positions to print along one side, with kGap where some are left out.
std::vector<int64_t> Shown(int64_t size) {
  constexpr int64_t kEdge = 4;
  std::vector<int64_t> shown;
  for (int64_t i = 0; i < size; ++i) {
    if (i == kEdge && size > 2 * kEdge + 1) {
      shown.push_back(kGap);
      i = size - kEdge;
    }
    shown.push_back(i);
  }
  return shown;
}

std::string CellText(const HostMatrix& matrix, int64_t row, int64_t col) {
  if (row == kGap || col == kGap) return "...";
  if (IsFloating(matrix.dtype())) return absl::StrFormat("%.6g", matrix.at(row, col));
  return WithTypeIn<kIntegerTypes>(matrix.dtype(), [&]<typename T>(T) {
    return absl::StrCat(int64_t{matrix.values<T>()[row * matrix.cols() + col]});
  });
}

}  // namespace

HostMatrix::HostMatrix(const Shape& shape, std::shared_ptr<const void> cells, size_t count)
    : status_(Annotate(CheckShape(shape), "HostMatrix")) {
  if (!status_.ok()) return;
  if (std::cmp_not_equal(count, shape.cells())) {
    status_ = absl::InvalidArgumentError(absl::StrCat(
        "HostMatrix: ", weir::ToString(shape), " needs ", shape.cells(), " values, got ", count));
    return;
  }
  shape_ = shape;
  cells_ = std::move(cells);
}

HostMatrix HostMatrix::Shared(const Shape& shape, std::shared_ptr<const void> cells) {
  if (shape.is_sparse())
    return HostMatrix(absl::InvalidArgumentError("HostMatrix: Shared takes dense cells; use Csr"));
  const size_t count = cells != nullptr && CheckShape(shape).ok() ? shape.cells() : 0;
  return {shape, std::move(cells), count};
}

HostMatrix HostMatrixOver(const Shape& shape, std::shared_ptr<const void> block) {
  return {shape, std::move(block), static_cast<size_t>(shape.cells())};
}

int64_t HostMatrix::offset(int64_t row) const { return CsrOf(*this).Offset(row); }
int64_t HostMatrix::column(int64_t entry) const { return CsrOf(*this).Column(entry); }

double HostMatrix::at(int64_t row, int64_t col) const {
  if (is_sparse())
    return WithFloatType(dtype(),
                         [&]<typename T>(T) -> double { return CsrOf(*this).At<T>(row, col); });
  return WithCellType(
      dtype(), [&]<typename T>(T) { return static_cast<double>(values<T>()[row * cols() + col]); });
}

std::string HostMatrix::ToString() const {
  if (!status_.ok()) return status_.ToString();
  std::string text = weir::ToString(shape_);
  if (shape_.cells() == 0) return text;
  const std::vector<int64_t> shown_rows = Shown(rows());
  const std::vector<int64_t> shown_cols = Shown(cols());
  size_t width = 0;
  for (int64_t row : shown_rows) {
    for (int64_t col : shown_cols) width = std::max(width, CellText(*this, row, col).size());
  }
  for (int64_t row : shown_rows) {
    text += '\n';
    for (int64_t col : shown_cols) {
      absl::StrAppendFormat(&text, "%*s", width + 2, CellText(*this, row, col));
    }
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const HostMatrix& matrix) {
  return out << matrix.ToString();
}

namespace {

using Indices = std::vector<int64_t>;

absl::Status Invalid(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status CheckIndices(std::string_view what, const Indices& indices, size_t count,
                          int64_t limit) {
  if (indices.size() != count)
    return Invalid("there are ", count, " values and ", indices.size(), " ", what, "s");
  const auto bad =
      std::ranges::find_if(indices, [&](int64_t index) { return index < 0 || index >= limit; });
  if (bad == indices.end()) return absl::OkStatus();
  return Invalid(what, " ", *bad, " of entry ", bad - indices.begin(), " is outside [0, ", limit,
                 ")");
}

absl::Status CheckOffsets(const Indices& offsets, const Shape& shape) {
  if (std::ssize(offsets) != shape.rows + 1)
    return Invalid(shape.rows, " rows need ", shape.rows + 1, " offsets, got ", offsets.size());
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    return Invalid("the offsets decrease from ", fall[-1], " to ", *fall, " at position ",
                   fall - offsets.begin());
  }
  if (offsets.front() == 0 && offsets.back() == shape.entries) return absl::OkStatus();
  return Invalid("the offsets run from ", offsets.front(), " to ", offsets.back(),
                 ", and must run from 0 to ", shape.entries);
}

// Sorts each row, adds up the entries of one cell in the order given, and closes the gaps.
template <typename T>
void Canonicalise(Indices& offsets, Indices& columns, std::vector<T>& values) {
  std::vector<std::pair<int64_t, T>> row_entries;
  int64_t kept = 0;
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    row_entries.clear();
    for (int64_t i = offsets[row]; i < offsets[row + 1]; ++i)
      row_entries.emplace_back(columns[i], values[i]);
    constexpr auto kColumn = &std::pair<int64_t, T>::first;
    if (!std::ranges::is_sorted(row_entries, {}, kColumn))
      std::ranges::stable_sort(row_entries, {}, kColumn);
    offsets[row] = kept;
    for (const auto& [column, value] : row_entries) {
      if (kept > offsets[row] && columns[kept - 1] == column) {
        values[kept - 1] += value;
      } else {
        columns[kept] = column;
        values[kept++] = value;
      }
    }
  }
  offsets.back() = kept;
}

template <typename T>
absl::StatusOr<HostMatrix> Pack(Shape shape, Indices offsets, Indices columns,
                                std::vector<T> values) {
  Canonicalise(offsets, columns, values);
  shape.entries = offsets.back();
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<void> block, AllocateHostMemory(shape.bytes()));
  // Equal matrices must have equal bytes, gaps included, to be keyed by content.
  std::fill_n(static_cast<char*>(block.get()), shape.bytes() - shape.entries * sizeof(T), 0);
  const Csr csr = CsrOf({shape, block.get()});
  for (int64_t row = 0; row <= shape.rows; ++row) csr.SetOffset(row, offsets[row]);
  for (int64_t i = 0; i < shape.entries; ++i) {
    csr.SetColumn(i, columns[i]);
    csr.Value<T>(i) = values[i];
  }
  return HostMatrixOver(shape, block);
}

}  // namespace

template <std::floating_point T>
HostMatrix HostMatrix::Csr(int64_t rows, int64_t cols, Indices offsets, Indices columns,
                           std::vector<T> values) {
  const Shape shape = {rows, cols, kDTypeOf<T>, std::ssize(values)};
  absl::StatusOr<HostMatrix> made = CatchExceptions([&]() -> absl::StatusOr<HostMatrix> {
    WEIR_RETURN_IF_ERROR(CheckShape(shape));
    WEIR_RETURN_IF_ERROR(CheckOffsets(offsets, shape));
    WEIR_RETURN_IF_ERROR(CheckIndices("column", columns, values.size(), cols));
    return Pack(shape, std::move(offsets), std::move(columns), std::move(values));
  });
  return made.ok() ? *std::move(made) : HostMatrix(Annotate(made.status(), "HostMatrix::Csr"));
}

template <std::floating_point T>
HostMatrix HostMatrix::Triplets(int64_t rows, int64_t cols, Indices entry_rows, Indices columns,
                                std::vector<T> values) {
  const Shape shape = {rows, cols, kDTypeOf<T>, std::ssize(values)};
  absl::StatusOr<HostMatrix> made = CatchExceptions([&]() -> absl::StatusOr<HostMatrix> {
    WEIR_RETURN_IF_ERROR(CheckShape(shape));
    WEIR_RETURN_IF_ERROR(CheckIndices("row", entry_rows, values.size(), rows));
    WEIR_RETURN_IF_ERROR(CheckIndices("column", columns, values.size(), cols));
    if (rows * (sizeof(int64_t) + shape.index_bytes()) > UsableHostBytes()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the offsets of ", rows, " rows do not fit in the host's memory"));
    }
    // Each offset starts at its row's end, and falls to its start as the row is filled backwards.
    Indices offsets(rows + 1);
    for (int64_t row : entry_rows) ++offsets[row];
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    Indices by_row(values.size());
    std::vector<T> values_by_row(values.size());
    for (size_t i = values.size(); i-- > 0;) {
      const int64_t place = --offsets[entry_rows[i]];
      by_row[place] = columns[i];
      values_by_row[place] = values[i];
    }
    entry_rows = Indices();
    columns = Indices();
    return Pack(shape, std::move(offsets), std::move(by_row), std::move(values_by_row));
  });
  return made.ok() ? *std::move(made) : HostMatrix(Annotate(made.status(), "HostMatrix::Triplets"));
}

template HostMatrix HostMatrix::Csr(int64_t, int64_t, Indices, Indices, std::vector<float>);
template HostMatrix HostMatrix::Csr(int64_t, int64_t, Indices, Indices, std::vector<double>);
template HostMatrix HostMatrix::Triplets(int64_t, int64_t, Indices, Indices, std::vector<float>);
template HostMatrix HostMatrix::Triplets(int64_t, int64_t, Indices, Indices, std::vector<double>);

}  // namespace weir
