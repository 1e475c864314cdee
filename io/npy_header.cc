#include "io/npy_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/errors.h"
#include "io/foreign.h"

namespace weir::npy {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;  // The version lies between them.
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';
constexpr char kSwappedOrder = kNativeOrder == '<' ? '>' : '<';

// A matrix needs about 100. The rest lets a wide structured array be refused for what it is.
constexpr size_t kMaxDictionaryBytes = size_t{1} << 20;

absl::Status UnsupportedType(std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat(
      "unsupported dtype ", what, "; save float16, float32, float64, integer or bool cells"));
}

// What users call an unsupported type code, such as "c16".
std::string_view KindOf(std::string_view code) {
  if (code == "f12" || code == "f16") return "long double";
  switch (code.empty() ? '\0' : code.front()) {
    case 'c':
      return "complex";
    case 'O':
      return "Python objects";
    case 'S':
    case 'U':
      return "strings";
    case 'M':
      return "datetimes";
    case 'm':
      return "timedeltas";
    case 'V':
      return "raw bytes";
    default:
      return "unknown";
  }
}

// `descr` is a byte order, a kind and a width, such as "<f8".
absl::StatusOr<CellFormat> ParseDescr(std::string_view descr) {
  constexpr auto kCodes = std::to_array<std::string_view>(
      {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"});
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (std::ranges::find(kCodes, code) == kCodes.end()) {
    return UnsupportedType(absl::StrCat(Quote(descr), " (", KindOf(code), ")"));
  }
  return CellFormat{.kind = static_cast<StoredKind>(code[0]),
                    .width = static_cast<size_t>(code[1] - '0'),
                    .swapped = descr.front() == kSwappedOrder};
}

// Parses text such as "{'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }", once.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<StoredArray> Parse() {
    if (!Take("{")) return Expected("'{'");
    while (!Take("}")) {
      WEIR_RETURN_IF_ERROR(ParseEntry());
      if (!Take(",") && !Sees("}")) return Expected("',' or '}'");
    }
    SkipSpaces();
    if (!rest_.empty()) return Expected("only padding");
    for (const Key& key : keys_) {
      if (!key.seen) return Malformed(absl::StrCat("missing key ", Quote(key.name)));
    }
    return header_;
  }

 private:
  struct Key {
    std::string_view name;
    absl::Status (DictionaryParser::*parse_value)();
    bool seen = false;
  };

  absl::Status ParseEntry() {
    WEIR_ASSIGN_OR_RETURN(const std::string_view name, ParseString());
    const auto key = std::ranges::find(keys_, name, &Key::name);
    if (key == keys_.end()) return Malformed(absl::StrCat("unknown key ", Quote(name)));
    if (key->seen) return Malformed(absl::StrCat("repeated key ", Quote(name)));
    key->seen = true;
    if (!Take(":")) return Expected("':'");
    return (this->*key->parse_value)();
  }

  absl::Status ParseFormat() {
    if (Sees("[")) return UnsupportedType(absl::StrCat(Quote(rest_), " (structured)"));
    WEIR_ASSIGN_OR_RETURN(const std::string_view descr, ParseString());
    WEIR_ASSIGN_OR_RETURN(header_.format, ParseDescr(descr));
    return absl::OkStatus();
  }

  absl::Status ParseOrder() {
    header_.fortran_order = Take("True");
    return header_.fortran_order || Take("False") ? absl::OkStatus() : Expected("True or False");
  }

  absl::Status ParseShape() {
    if (!Take("(")) return Expected("a tuple");
    int dimensions = 0;
    for (; !Take(")"); ++dimensions) {
      WEIR_ASSIGN_OR_RETURN(const int64_t side, ParseSide());
      (dimensions == 0 ? header_.rows : header_.cols) = side;
      if (!Take(",") && !Sees(")")) return Expected("',' or ')'");
    }
    if (dimensions <= 2) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat(
        "the array has ", dimensions, " dimensions; reshape it to at most 2 before saving"));
  }

  absl::StatusOr<int64_t> ParseSide() {
    SkipSpaces();
    int64_t side = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), side);
    if (error != std::errc() || side < 0) return Expected("a size from 0 to 2^48");
    rest_.remove_prefix(end - rest_.data());
    absl::ConsumePrefix(&rest_, "L");  // Python 2's long.
    return side;
  }

  // No key or type code needs an escape sequence.
  absl::StatusOr<std::string_view> ParseString() {
    if (!Sees("'") && !Sees("\"")) return Expected("a string");
    const size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) return Expected("a string that ends");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void SkipSpaces() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool Sees(std::string_view token) {
    SkipSpaces();
    return rest_.starts_with(token);
  }

  bool Take(std::string_view token) { return Sees(token) && absl::ConsumePrefix(&rest_, token); }

  static absl::Status Malformed(std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat("malformed header: ", why));
  }

  absl::Status Expected(std::string_view what) const {
    return Malformed(
        absl::StrCat("expected ", what, " at ", rest_.empty() ? "its end" : Quote(rest_)));
  }

  std::string_view rest_;
  StoredArray header_;
  std::array<Key, 3> keys_ = {
      {{.name = "descr", .parse_value = &DictionaryParser::ParseFormat},
       {.name = "fortran_order", .parse_value = &DictionaryParser::ParseOrder},
       {.name = "shape", .parse_value = &DictionaryParser::ParseShape}}};
};

// Accepts a file that ends inside the magic string, which the caller finds to be truncated.
absl::Status CheckMagic(const InputFile& file, std::string_view start) {
  if (start.starts_with(kMagic) || kMagic.starts_with(start)) return absl::OkStatus();
  WEIR_RETURN_IF_ERROR(CheckNotForeign(file, FileFormat::kNpy));
  return absl::InvalidArgumentError(
      absl::StrCat("not an .npy file: it starts with ", Quote(start)));
}

absl::Status TruncatedHeader(const InputFile& file) {
  if (file.size() == 0) return absl::DataLossError("truncated: the file is empty");
  return absl::DataLossError(
      absl::StrCat("truncated: the file ends inside the header, after ", file.size(), " bytes"));
}

struct Extent {
  size_t offset = 0;
  size_t bytes = 0;
};

absl::StatusOr<Extent> FindDictionary(const InputFile& file) {
  WEIR_ASSIGN_OR_RETURN(const std::string start, file.ReadAtMost(0, kMaxQuotedBytes + 1));
  WEIR_RETURN_IF_ERROR(CheckMagic(file, start));
  if (start.size() < kLengthOffset) return TruncatedHeader(file);
  const auto byte = [&](size_t i) -> size_t { return static_cast<unsigned char>(start[i]); };
  const size_t major = byte(kMagic.size());
  const size_t minor = byte(kMagic.size() + 1);
  if (major < 1 || major > 3 || minor != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("unsupported .npy version ", major, ".", minor, "; expected 1.0, 2.0 or 3.0"));
  }
  // Version 2 widened the length. Version 3 changed only the encoding of field names.
  Extent extent = {.offset = kLengthOffset + (major == 1 ? 2 : 4)};
  if (start.size() < extent.offset) return TruncatedHeader(file);
  for (size_t i = extent.offset; i > kLengthOffset; --i) {
    extent.bytes = extent.bytes << 8 | byte(i - 1);
  }
  if (extent.bytes > kMaxDictionaryBytes) {
    return absl::InvalidArgumentError(absl::StrCat("header length ", extent.bytes,
                                                   " is past the limit of ", kMaxDictionaryBytes));
  }
  if (extent.offset + extent.bytes > file.size()) return TruncatedHeader(file);
  return extent;
}

absl::Status CheckDataSize(const InputFile& file, const StoredArray& header) {
  const Shape shape = {
      .rows = header.rows, .cols = header.cols, .dtype = DefaultDType(header.format)};
  WEIR_RETURN_IF_ERROR(CheckShape(shape));
  const uint64_t needed = shape.cells() * header.format.width;
  const uint64_t present = file.size() - header.data_offset;
  if (present == needed) return absl::OkStatus();
  if (present < needed) {
    return absl::DataLossError(absl::StrCat("truncated: ", shape.rows, "x", shape.cols,
                                            " cells need ", needed, " bytes, found ", present));
  }
  WEIR_ASSIGN_OR_RETURN(const std::string next,
                        file.ReadAtMost(header.data_offset + needed, kMagic.size()));
  return absl::InvalidArgumentError(absl::StrCat(
      "extra bytes after the ", shape.rows, "x", shape.cols, " cells (", present - needed,
      " of them)", next == kMagic ? " hold a second array; save each to its own file" : ""));
}

}  // namespace

absl::StatusOr<StoredArray> ReadHeader(const InputFile& file) {
  WEIR_ASSIGN_OR_RETURN(const Extent extent, FindDictionary(file));
  WEIR_ASSIGN_OR_RETURN(const std::string text, file.ReadAtMost(extent.offset, extent.bytes));
  WEIR_ASSIGN_OR_RETURN(StoredArray header, DictionaryParser(text).Parse());
  header.data_offset = extent.offset + extent.bytes;
  WEIR_RETURN_IF_ERROR(CheckDataSize(file, header));
  return header;
}

std::string FormatHeader(const Shape& shape) {
  constexpr size_t kHeaderBytes = 128;  // A multiple of 64 with room for any shape.
  constexpr char kDictionaryBytes = kHeaderBytes - kLengthOffset - 2;
  std::string header(kMagic);
  header += {1, 0, kDictionaryBytes, 0};
  header += "{'descr': '";
  header += {SizeOf(shape.dtype) == 1 ? '|' : kNativeOrder, InfoOf(shape.dtype).numpy};
  absl::StrAppend(&header, SizeOf(shape.dtype), "', 'fortran_order': False, 'shape': (", shape.rows,
                  ", ", shape.cols, "), }");
  header.resize(kHeaderBytes, ' ');
  header.back() = '\n';
  return header;
}

}  // namespace weir::npy
