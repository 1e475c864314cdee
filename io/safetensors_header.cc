#include "io/safetensors_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include "absl/strings/str_cat.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/status.h"
#include "io/errors.h"
#include "io/foreign.h"
#include "io/json_walk.h"

namespace weir {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format's numbers are little-endian");

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr size_t kMostDims = 64;  // As in NumPy.

constexpr auto kStoredTypes = std::to_array<std::pair<std::string_view, CellFormat>>({
    {"F64", {StoredKind::kFloat, 8}},
    {"F32", {StoredKind::kFloat, 4}},
    {"F16", {StoredKind::kFloat, 2}},
    {"BF16", {StoredKind::kBrainFloat, 2}},
    {"I64", {StoredKind::kSigned, 8}},
    {"I32", {StoredKind::kSigned, 4}},
    {"I16", {StoredKind::kSigned, 2}},
    {"I8", {StoredKind::kSigned, 1}},
    {"U64", {StoredKind::kUnsigned, 8}},
    {"U32", {StoredKind::kUnsigned, 4}},
    {"U16", {StoredKind::kUnsigned, 2}},
    {"U8", {StoredKind::kUnsigned, 1}},
    {"BOOL", {StoredKind::kBool, 1}},
});

absl::Status BadTensor(std::string_view name, std::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat("tensor ", QuoteName(name), " ", fault));
}

// Nothing if a dimension is negative, or if the product overflows.
std::optional<uint64_t> BytesOfDims(absl::Span<const int64_t> dims, uint64_t cell_bytes) {
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) return std::nullopt;
  if (std::ranges::count(dims, 0) > 0) return 0;
  uint64_t bytes = cell_bytes;
  for (const int64_t dim : dims) {
    if (__builtin_mul_overflow(bytes, dim, &bytes)) return std::nullopt;
  }
  return bytes;
}

// Takes the header's values in order. Each tensor is checked before the next is kept. Fields that
// the format may gain are ignored.
class HeaderParser {
 public:
  absl::Status Visit(JsonPath path, json& value) {
    if (path.empty()) return Expect(value.is_object(), "the header is not a JSON object");
    if (path.size() == 1) WEIR_RETURN_IF_ERROR(EndTensor());
    if (path[0] == kMetadataKey) return VisitMetadata(path, value);
    if (path.size() == 1) {
      draft_.emplace().name = path[0];
      return value.is_object() ? absl::OkStatus() : BadTensor(path[0], "is not an object");
    }
    if (path[1] == "shape") return VisitList(path, value, draft_->dims, kMostDims);
    if (path[1] == "data_offsets") return VisitList(path, value, draft_->offsets, 2);
    if (path[1] != "dtype") return absl::OkStatus();
    if (!value.is_string() || draft_->type.has_value())
      return BadTensor(path[0], "has a bad dtype");
    draft_->type = std::move(value.get_ref<std::string&>());
    return absl::OkStatus();
  }

  // With offsets from the end of the header.
  absl::StatusOr<TensorHeader> Finish() && {
    WEIR_RETURN_IF_ERROR(EndTensor());
    return std::move(header_);
  }

 private:
  using List = std::optional<std::vector<int64_t>>;

  struct Draft {
    std::string name;
    std::optional<std::string> type;
    List dims, offsets;
  };

  static absl::Status Expect(bool holds, std::string_view fault) {
    return holds ? absl::OkStatus() : absl::InvalidArgumentError(fault);
  }

  static absl::Status VisitList(JsonPath path, const json& value, List& list, size_t most) {
    if (path.size() == 2 && value.is_array() && !list.has_value()) {
      list.emplace();
    } else if (path.size() == 3 && value.is_number_unsigned() && list->size() < most &&
               std::in_range<int64_t>(value.get<uint64_t>())) {
      list->push_back(value.get<int64_t>());
    } else {
      return BadTensor(path[0], absl::StrCat("must have one ", path[1], ", a list of at most ",
                                             most, " integers that are not negative"));
    }
    return absl::OkStatus();
  }

  absl::Status VisitMetadata(JsonPath path, json& value) {
    WEIR_RETURN_IF_ERROR(
        Expect(path.size() == 1 ? value.is_object() || value.is_null() : value.is_string(),
               "__metadata__ is not an object of strings"));
    if (path.size() == 2) header_.metadata[path[1]] = std::move(value.get_ref<std::string&>());
    return CheckEntryCount(header_.metadata.size());
  }

  absl::Status EndTensor() {
    if (!draft_.has_value()) return absl::OkStatus();
    auto [name, type, dims, offsets] = *std::exchange(draft_, std::nullopt);
    if (!type.has_value() || !dims.has_value() || !offsets.has_value() || offsets->size() != 2)
      return BadTensor(name, "lacks its dtype, its shape or its two data_offsets");
    const uint64_t begin = offsets->front();
    const uint64_t end = offsets->back();
    if (end < begin) return BadTensor(name, "ends before it begins");
    const std::optional<CellFormat> format = FormatOfStoredType(*type);
    if (format.has_value() && BytesOfDims(*dims, format->width) != end - begin)
      return BadTensor(name,
                       absl::StrCat("has ", end - begin, " bytes, which do not suit its shape"));
    header_.tensors.push_back({{std::move(name), *std::move(type), *std::move(dims)}, begin, end});
    return CheckEntryCount(header_.tensors.size());
  }

  TensorHeader header_;
  std::optional<Draft> draft_;
};

absl::StatusOr<std::string> ReadHeaderText(const InputFile& file) {
  WEIR_ASSIGN_OR_RETURN(const std::string start, file.ReadAtMost(0, sizeof(uint64_t) + 1));
  if (start.size() <= sizeof(uint64_t))
    return absl::DataLossError(absl::StrCat("truncated: the file has ", start.size(), " bytes"));
  uint64_t bytes = 0;
  std::memcpy(&bytes, start.data(), sizeof bytes);
  if (bytes > kMostHeaderBytes || start.back() != '{') {
    WEIR_RETURN_IF_ERROR(CheckNotForeign(file, FileFormat::kSafetensors));
    return absl::InvalidArgumentError(
        start.back() == '{'
            ? absl::StrCat("header length ", bytes, " is past the limit of ", kMostHeaderBytes)
            : absl::StrCat("not a safetensors file: it starts with ", Quote(start)));
  }
  if (bytes > file.size() - sizeof bytes) {
    return absl::DataLossError(
        absl::StrCat("truncated: the file ends inside the header, after ", file.size(), " bytes"));
  }
  return file.ReadAtMost(sizeof bytes, bytes);
}

absl::Status CheckTiling(std::vector<TensorEntry>& tensors, uint64_t data_bytes) {
  std::ranges::sort(tensors, {},
                    [](const TensorEntry& entry) { return std::pair(entry.begin, entry.end); });
  uint64_t filled = 0;
  for (const TensorEntry& entry : tensors) {
    if (entry.begin != filled)
      return BadTensor(entry.info.name,
                       entry.begin < filled ? "overlaps another" : "follows a gap");
    filled = entry.end;
  }
  if (filled > data_bytes) {
    return absl::DataLossError(
        absl::StrCat("truncated: the tensors need ", filled, " bytes, found ", data_bytes));
  }
  if (filled == data_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("extra bytes after the tensors (", data_bytes - filled, " of them)"));
}

absl::StatusOr<json> Describe(const NamedTensor& tensor, uint64_t begin) {
  const Shape& shape = tensor.cells.shape();
  WEIR_RETURN_IF_ERROR(Annotate(tensor.cells.status(), "tensor " + QuoteName(tensor.name)));
  if (shape.is_sparse()) return BadTensor(tensor.name, "is sparse, and the format is dense");
  if (tensor.name == kMetadataKey) return BadTensor(tensor.name, "has a reserved name");
  const std::vector<int64_t> dims = tensor.dims.value_or(std::vector{shape.rows, shape.cols});
  if (dims.size() > kMostDims || BytesOfDims(dims, SizeOf(shape.dtype)) != shape.bytes())
    return BadTensor(tensor.name, absl::StrCat("has dims that do not suit ", ToString(shape)));
  const auto* const type = std::ranges::find_if(
      kStoredTypes, [&](const auto& stored) { return IsNative(stored.second, shape.dtype); });
  return json{
      {"dtype", type->first}, {"shape", dims}, {"data_offsets", {begin, begin + shape.bytes()}}};
}

}  // namespace

absl::Status CheckEntryCount(size_t count) {
  if (count <= kMostHeaderEntries) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("more than ", kMostHeaderEntries, " tensors, or items of metadata"));
}

std::optional<CellFormat> FormatOfStoredType(std::string_view stored_type) {
  for (const auto& [name, format] : kStoredTypes) {
    if (name == stored_type) return format;
  }
  return std::nullopt;
}

absl::StatusOr<TensorHeader> ReadTensorHeader(const InputFile& file) {
  WEIR_ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(file));
  HeaderParser parser;
  WEIR_RETURN_IF_ERROR(
      WalkJson(text, [&](JsonPath path, json& value) { return parser.Visit(path, value); }));
  WEIR_ASSIGN_OR_RETURN(TensorHeader header, std::move(parser).Finish());
  const uint64_t data_offset = sizeof(uint64_t) + text.size();
  WEIR_RETURN_IF_ERROR(CheckTiling(header.tensors, file.size() - data_offset));
  const auto name_of = [](const TensorEntry& entry) -> const std::string& {
    return entry.info.name;
  };
  std::ranges::sort(header.tensors, {}, name_of);
  if (const auto twice = std::ranges::adjacent_find(header.tensors, {}, name_of);
      twice != header.tensors.end())
    return BadTensor(twice->info.name, "is listed twice");
  for (TensorEntry& entry : header.tensors) {
    entry.begin += data_offset;
    entry.end += data_offset;
  }
  return header;
}

absl::StatusOr<std::string> FormatTensorHeader(absl::Span<const NamedTensor* const> tensors,
                                               const TensorMetadata& metadata) {
  WEIR_RETURN_IF_ERROR(CheckEntryCount(std::max(tensors.size(), metadata.size())));
  json header = json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  uint64_t begin = 0;
  for (const NamedTensor* tensor : tensors) {
    WEIR_ASSIGN_OR_RETURN(json described, Describe(*tensor, begin));
    if (!header.emplace(tensor->name, std::move(described)).second)
      return BadTensor(tensor->name, "is given twice");
    begin += tensor->cells.shape().bytes();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    return absl::InvalidArgumentError("a name, or the metadata, is not UTF-8");
  }
  // Padding keeps the cells aligned.
  const uint64_t bytes = (text.size() + 7) / 8 * 8;
  if (bytes > kMostHeaderBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("header length ", bytes, " is past the limit of ", kMostHeaderBytes));
  }
  text.resize(bytes, ' ');
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&bytes), sizeof bytes), text);
}

}  // namespace weir
