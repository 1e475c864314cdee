// Reading the entries of a Matrix Market file.

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/errors.h"
#include "io/file.h"
#include "io/foreign.h"
#include "io/mtx_header.h"
#include "io/mtx_text.h"
#include "weir/matrix_market.h"

namespace weir {
namespace mtx {
namespace {

// Rows and columns count from 0.
struct Cell {
  int64_t row = 0;
  int64_t col = 0;

  Cell Mirror() const { return {.row = col, .col = row}; }
  friend auto operator<=>(const Cell&, const Cell&) = default;
};

// As the file counts, from 1.
std::string InFile(Cell cell) { return absl::StrCat("(", cell.row + 1, ", ", cell.col + 1, ")"); }

template <typename T>
struct Entry {
  Cell cell;
  T value = 0;
};

bool HasMirror(const Header& header, Cell cell) {
  return header.symmetry != Symmetry::kGeneral && cell.row != cell.col;
}

template <typename T>
T MirrorValue(const Header& header, T value) {
  return header.symmetry == Symmetry::kSkewSymmetric ? 0 - value : value;  // Zero stays positive.
}

// Passes each entry's line to `parse`, and checks that there are as many as the header declares.
template <typename Parse>
absl::Status ReadEntries(LineReader& lines, const Header& header, const Parse& parse) {
  for (int64_t done = 0; done < header.entries; ++done) {
    WEIR_ASSIGN_OR_RETURN(const std::string_view line, lines.NextData());
    if (line.empty()) {
      return AtLine(lines.number(),
                    absl::DataLossError(absl::StrCat("truncated: the file ends after ", done,
                                                     " of ", header.entries, " entries")));
    }
    WEIR_RETURN_IF_ERROR(AtLine(lines.number(), parse(line)));
  }
  WEIR_ASSIGN_OR_RETURN(const std::string_view extra, lines.NextData());
  if (extra.empty()) return absl::OkStatus();
  return AtLine(lines.number(), Invalid("the header declares ", header.entries, " entries, but ",
                                        Quote(extra), " follows them"));
}

// `rest` is what follows an entry's indices, if it has any.
template <typename T>
absl::StatusOr<T> ParseValue(std::string_view rest, Field field) {
  if (field == Field::kPattern) {
    WEIR_RETURN_IF_ERROR(ExpectEnd(rest, "the column; a pattern has no values"));
    return T{1};
  }
  const std::string_view word = TakeWord(rest);
  WEIR_ASSIGN_OR_RETURN(const T value,
                        field == Field::kReal ? ParseReal<T>(word) : ParseInteger<T>(word));
  WEIR_RETURN_IF_ERROR(ExpectEnd(rest, "the value"));
  return value;
}

absl::StatusOr<int64_t> TakeIndex(std::string_view& rest, std::string_view what, int64_t size) {
  const std::string_view word = TakeWord(rest);
  const std::optional<int64_t> index = ParseCount(word);
  if (index.has_value() && *index >= 1 && *index <= size) return *index - 1;
  return Expected(absl::StrCat("a ", what, " from 1 to ", size), word);
}

template <typename T>
absl::StatusOr<Entry<T>> ParseEntry(std::string_view rest, const Header& header) {
  Entry<T> entry;
  WEIR_ASSIGN_OR_RETURN(entry.cell.row, TakeIndex(rest, "row", header.rows));
  WEIR_ASSIGN_OR_RETURN(entry.cell.col, TakeIndex(rest, "column", header.cols));
  WEIR_ASSIGN_OR_RETURN(entry.value, ParseValue<T>(rest, header.field));
  if (header.symmetry == Symmetry::kSkewSymmetric && entry.cell.row == entry.cell.col &&
      entry.value != 0) {
    return Invalid(InFile(entry.cell), " is not zero, as a skew-symmetric diagonal must be");
  }
  return entry;
}

// Reads the file again, so that entries need not carry their lines.
absl::StatusOr<int64_t> LineOfEntry(const InputFile& file, int64_t entry) {
  LineReader lines(file);
  WEIR_RETURN_IF_ERROR(ReadHeader(lines).status());
  for (int64_t i = 0; i <= entry; ++i) WEIR_RETURN_IF_ERROR(lines.NextData().status());
  return lines.number();
}

// A file that lists a cell and its mirror may mean either one value or their sum.
template <typename T>
absl::Status CheckNoMirrorIsListed(const InputFile& file, const std::vector<Entry<T>>& entries) {
  const auto is_below = [](const Entry<T>& entry) { return entry.cell.row > entry.cell.col; };
  if (std::ranges::none_of(entries, is_below)) return absl::OkStatus();
  std::vector<Cell> above;
  for (const Entry<T>& entry : entries) {
    if (entry.cell.row < entry.cell.col) above.push_back(entry.cell);
  }
  std::ranges::sort(above);
  auto first = std::ranges::find_if(entries, [&](const Entry<T>& entry) {
    return is_below(entry) && std::ranges::binary_search(above, entry.cell.Mirror());
  });
  if (first == entries.end()) return absl::OkStatus();
  auto second = std::ranges::find(entries, first->cell.Mirror(), &Entry<T>::cell);
  if (second < first) std::swap(first, second);
  WEIR_ASSIGN_OR_RETURN(const int64_t first_line, LineOfEntry(file, first - entries.begin()));
  WEIR_ASSIGN_OR_RETURN(const int64_t second_line, LineOfEntry(file, second - entries.begin()));
  return AtLine(second_line,
                Invalid(InFile(second->cell), " mirrors ", InFile(first->cell), " on line ",
                        first_line, "; list only one of them, or declare the matrix general"));
}

// Mirrors go straight into their rows. Listing them for HostMatrix::Triplets would raise the peak
// memory of a symmetric file by two fifths.
template <typename T>
HostMatrix Compress(const Header& header, std::vector<Entry<T>> entries) {
  std::vector<int64_t> offsets(header.rows + 1);
  for (const Entry<T>& entry : entries) {
    ++offsets[entry.cell.row];
    if (HasMirror(header, entry.cell)) ++offsets[entry.cell.col];
  }
  // Each offset starts at its row's end, and falls to its start as the row is filled backwards.
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int64_t> columns(offsets.back());
  std::vector<T> values(offsets.back());
  const auto place = [&](Cell cell, T value) {
    const int64_t at = --offsets[cell.row];
    columns[at] = cell.col;
    values[at] = value;
  };
  for (size_t i = entries.size(); i-- > 0;) {
    const auto [cell, value] = entries[i];
    place(cell, value);
    if (HasMirror(header, cell)) place(cell.Mirror(), MirrorValue(header, value));
  }
  entries = std::vector<Entry<T>>();
  return HostMatrix::Csr(header.rows, header.cols, std::move(offsets), std::move(columns),
                         std::move(values));
}

// The compressed rows coexist first with the listed entries, and then with the result.
template <typename T>
absl::Status CheckCoordinatesFit(const Header& header) {
  const int64_t stored = header.entries * (header.symmetry == Symmetry::kGeneral ? 1 : 2);
  const Shape shape = {header.rows, header.cols, kDTypeOf<T>, stored};
  const size_t compressed = (header.rows + 1 + stored) * sizeof(int64_t) + stored * sizeof(T);
  return CheckFitsInMemory(
      shape, compressed + std::max<size_t>(header.entries * sizeof(Entry<T>), shape.bytes()));
}

template <typename T>
absl::StatusOr<HostMatrix> ReadCoordinates(const InputFile& file, LineReader& lines,
                                           const Header& header) {
  WEIR_RETURN_IF_ERROR(AtLine(lines.number(), CheckCoordinatesFit<T>(header)));
  std::vector<Entry<T>> entries;
  entries.reserve(header.entries);
  const auto parse = [&](std::string_view line) -> absl::Status {
    WEIR_ASSIGN_OR_RETURN(const Entry<T> entry, ParseEntry<T>(line, header));
    entries.push_back(entry);
    return absl::OkStatus();
  };
  WEIR_RETURN_IF_ERROR(ReadEntries(lines, header, parse));
  if (header.symmetry != Symmetry::kGeneral)
    WEIR_RETURN_IF_ERROR(CheckNoMirrorIsListed(file, entries));
  HostMatrix matrix = Compress(header, std::move(entries));
  WEIR_RETURN_IF_ERROR(matrix.status());
  return matrix;
}

// An array lists its columns in order, each from this cell down.
Cell TopOfColumn(const Header& header, int64_t col) {
  if (header.symmetry == Symmetry::kGeneral) return {.row = 0, .col = col};
  return {.row = header.symmetry == Symmetry::kSymmetric ? col : col + 1, .col = col};
}

template <typename T>
absl::StatusOr<HostMatrix> ReadArray(LineReader& lines, const Header& header) {
  const Shape shape = {header.rows, header.cols, kDTypeOf<T>};
  WEIR_RETURN_IF_ERROR(AtLine(lines.number(), CheckFitsInMemory(shape, shape.bytes())));
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells, AllocateHostMemory(shape.bytes()));
  const auto set = [&](Cell cell, T value) {
    static_cast<T*>(cells.get())[cell.row * shape.cols + cell.col] = value;
  };
  if (header.symmetry == Symmetry::kSkewSymmetric) {
    for (int64_t i = 0; i < shape.rows; ++i) set({.row = i, .col = i}, 0);
  }
  Cell next = TopOfColumn(header, 0);
  const auto parse = [&](std::string_view line) -> absl::Status {
    WEIR_ASSIGN_OR_RETURN(const T value, ParseValue<T>(line, header.field));
    set(next, value);
    if (HasMirror(header, next)) set(next.Mirror(), MirrorValue(header, value));
    if (++next.row == shape.rows) next = TopOfColumn(header, next.col + 1);
    return absl::OkStatus();
  };
  WEIR_RETURN_IF_ERROR(ReadEntries(lines, header, parse));
  return HostMatrix::Shared(shape, std::move(cells));
}

absl::StatusOr<HostMatrix> Read(const std::filesystem::path& path, DType dtype) {
  if (!kFloatTypes.Has(dtype))
    return Invalid("the dtype option must be float or double, not ", Name(dtype));
  WEIR_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  LineReader lines(file);
  const absl::StatusOr<Header> read = ReadHeader(lines);
  if (!read.ok()) WEIR_RETURN_IF_ERROR(CheckNotForeign(file, FileFormat::kMatrixMarket));
  WEIR_ASSIGN_OR_RETURN(const Header header, read);
  return WithFloatType(dtype, [&]<typename T>(T) {
    return header.format == Format::kArray ? ReadArray<T>(lines, header)
                                           : ReadCoordinates<T>(file, lines, header);
  });
}

}  // namespace
}  // namespace mtx

absl::StatusOr<HostMatrix> ReadMatrixMarket(const std::filesystem::path& path,
                                            const MatrixMarketOptions& options) {
  absl::StatusOr<HostMatrix> matrix =
      CatchExceptions([&] { return mtx::Read(path, options.dtype); });
  if (!matrix.ok()) return NameFile(matrix.status(), path);
  return matrix;
}

}  // namespace weir
