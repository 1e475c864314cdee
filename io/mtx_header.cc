#include "io/mtx_header.h"

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/errors.h"

namespace weir::mtx {
namespace {

template <typename T>
absl::StatusOr<T> TakeKeyword(std::string_view& rest,
                              std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string_view word = TakeWord(rest);
  for (const auto& [name, choice] : choices) {
    if (absl::EqualsIgnoreCase(word, name)) return choice;
  }
  if (absl::EqualsIgnoreCase(word, "complex") || absl::EqualsIgnoreCase(word, "hermitian")) {
    return Invalid(Quote(word),
                   " matrices are unsupported; save the real and imaginary parts "
                   "as two real matrices");
  }
  const std::string names = absl::StrJoin(
      choices, " or ", [](std::string* out, const auto& choice) { out->append(choice.first); });
  return Expected(absl::StrCat(names, " in the header"), word);
}

absl::Status ParseBanner(std::string_view rest, Header& header) {
  const std::string_view mark = TakeWord(rest);
  // printf turns "%%" into "%".
  if (!absl::EqualsIgnoreCase(mark, "%%MatrixMarket") &&
      !absl::EqualsIgnoreCase(mark, "%MatrixMarket")) {
    return Annotate(Expected("%%MatrixMarket", mark), "not a Matrix Market file");
  }
  WEIR_RETURN_IF_ERROR(TakeKeyword<bool>(rest, {{"matrix", true}}).status());
  WEIR_ASSIGN_OR_RETURN(
      header.format,
      TakeKeyword<Format>(rest, {{"coordinate", Format::kCoordinate}, {"array", Format::kArray}}));
  WEIR_ASSIGN_OR_RETURN(header.field,
                        TakeKeyword<Field>(rest, {{"real", Field::kReal},
                                                  {"integer", Field::kInteger},
                                                  {"pattern", Field::kPattern},
                                                  {"double", Field::kReal},
                                                  {"float", Field::kReal},
                                                  {"single", Field::kReal},
                                                  {"unsigned-integer", Field::kInteger}}));
  WEIR_ASSIGN_OR_RETURN(
      header.symmetry, TakeKeyword<Symmetry>(rest, {{"general", Symmetry::kGeneral},
                                                    {"symmetric", Symmetry::kSymmetric},
                                                    {"skew-symmetric", Symmetry::kSkewSymmetric}}));
  if (header.field == Field::kPattern &&
      (header.format == Format::kArray || header.symmetry == Symmetry::kSkewSymmetric)) {
    return Invalid("a pattern has no values, so it cannot be an array or skew-symmetric");
  }
  return ExpectEnd(rest, "the symmetry");
}

absl::StatusOr<int64_t> TakeSize(std::string_view& rest, std::string_view what) {
  const std::string_view word = TakeWord(rest);
  if (const std::optional<int64_t> size = ParseCount(word)) return *size;
  return Expected(absl::StrCat("the number of ", what), word);
}

int64_t ArrayEntries(const Header& header) {
  if (header.symmetry == Symmetry::kGeneral) return header.rows * header.cols;
  return header.rows * (header.rows + (header.symmetry == Symmetry::kSymmetric ? 1 : -1)) / 2;
}

absl::Status ParseSizes(std::string_view rest, Header& header) {
  if (rest.empty()) return absl::DataLossError("truncated: the file ends before the sizes");
  const bool is_array = header.format == Format::kArray;
  WEIR_ASSIGN_OR_RETURN(header.rows, TakeSize(rest, "rows"));
  WEIR_ASSIGN_OR_RETURN(header.cols, TakeSize(rest, "columns"));
  if (!is_array) {
    WEIR_ASSIGN_OR_RETURN(header.entries, TakeSize(rest, "entries"));
  }
  WEIR_RETURN_IF_ERROR(ExpectEnd(rest, is_array ? "an array's two sizes" : "the three sizes"));
  WEIR_RETURN_IF_ERROR(CheckShape({.rows = header.rows,
                                   .cols = header.cols,
                                   .entries = is_array ? Shape::kDense : header.entries}));
  if (header.symmetry != Symmetry::kGeneral && header.rows != header.cols) {
    return Invalid("a symmetric or skew-symmetric matrix must be square, and this is ", header.rows,
                   "x", header.cols);
  }
  if (is_array) header.entries = ArrayEntries(header);
  return absl::OkStatus();
}

// A word takes a character and a separator, which the file's last word may lack.
absl::Status CheckRoom(const Header& header, uint64_t bytes) {
  const int words = header.format == Format::kArray ? 1 : header.field == Field::kPattern ? 2 : 3;
  const int64_t needed = 2 * words * header.entries - 1;
  if (std::cmp_less_equal(needed, bytes)) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("truncated: ", header.entries, " entries need at least ",
                                          needed, " bytes, found ", bytes));
}

}  // namespace

absl::StatusOr<Header> ReadHeader(LineReader& lines) {
  Header header;
  WEIR_ASSIGN_OR_RETURN(const std::string_view banner, lines.Next());
  if (banner.empty()) return absl::DataLossError("truncated: the file is empty");
  WEIR_RETURN_IF_ERROR(AtLine(lines.number(), ParseBanner(banner, header)));
  WEIR_ASSIGN_OR_RETURN(const std::string_view sizes, lines.NextData());
  WEIR_RETURN_IF_ERROR(AtLine(lines.number(), ParseSizes(sizes, header)));
  WEIR_RETURN_IF_ERROR(AtLine(lines.number(), CheckRoom(header, lines.bytes_left())));
  return header;
}

}  // namespace weir::mtx
