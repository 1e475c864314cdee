#include "io/cells.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {
namespace {

// Any bits but 0 are 1.
enum class Bool : uint8_t {};

struct LostCell {
  size_t index;
  std::string value;
};

// The number that a stored cell stands for.
template <int kExponentBits>
float Value(Float16<kExponentBits> cell) {
  return cell;
}

int Value(Bool cell) { return cell == Bool{0} ? 0 : 1; }

template <typename T>
T Value(T cell) {
  return cell;
}

// Whether casting `value` to Integer is defined. False for NaN.
template <std::integral Integer, std::floating_point Float>
bool InRange(Float value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr Float kPastMax = 2 * static_cast<Float>(Integer{1} << (Limits::digits - 1));
  return value >= static_cast<Float>(Limits::min()) && value < kPastMax;
}

template <CellType To, typename From>
bool MayConvert(From value) {
  if constexpr (std::integral<From> && std::integral<To>) {
    return std::in_range<To>(value);
  } else if constexpr (std::integral<To>) {
    return InRange<To>(value) && static_cast<From>(static_cast<To>(value)) == value;
  } else if constexpr (std::integral<From>) {
    if constexpr (std::numeric_limits<From>::digits <= std::numeric_limits<To>::digits) return true;
    const auto rounded = Value(static_cast<To>(value));
    return InRange<From>(rounded) && static_cast<From>(rounded) == value;
  } else if constexpr (kSixteenBitTypes.Has(kDTypeOf<To>)) {
    return std::isinf(Value(static_cast<To>(value))) == std::isinf(value);
  } else {
    return true;
  }
}

// The fewest digits that identify `value`.
template <typename T>
std::string Digits(T value) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

template <typename Stored, CellType To>
std::optional<LostCell> ConvertAll(std::span<const std::byte> bytes, To* out) {
  if constexpr (std::same_as<Stored, To>) {  // So that a NaN keeps its bits.
    std::memcpy(out, bytes.data(), bytes.size());
    return std::nullopt;
  }
  for (size_t i = 0; i < bytes.size() / sizeof(Stored); ++i) {
    Stored cell;
    std::memcpy(&cell, &bytes[i * sizeof(cell)], sizeof(cell));
    const auto value = Value(cell);
    if (!MayConvert<To>(value)) return LostCell{.index = i, .value = Digits(value)};
    out[i] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number.
  }
  return std::nullopt;
}

// Calls `body` with a zero of the type that `format` stands for.
template <typename Body>
auto WithStoredType(const CellFormat& format, const Body& body) {
  if (format.kind == StoredKind::kBool) return body(Bool{});
  if (format.kind == StoredKind::kBrainFloat) return body(BFloat16{});
  if (format.kind == StoredKind::kFloat) {
    if (format.width == 2) return body(Half{});
    return format.width == 4 ? body(float{}) : body(double{});
  }
  const bool is_signed = format.kind == StoredKind::kSigned;
  if (format.width == 1) return is_signed ? body(int8_t{}) : body(uint8_t{});
  if (format.width == 2) return is_signed ? body(int16_t{}) : body(uint16_t{});
  if (format.width == 4) return is_signed ? body(int32_t{}) : body(uint32_t{});
  return is_signed ? body(int64_t{}) : body(uint64_t{});
}

template <std::unsigned_integral Word>
void SwapBytes(std::span<std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, &bytes[at], sizeof(word));
    word = static_cast<Word>(__builtin_bswap64(word) >> (64 - 8 * sizeof(word)));
    std::memcpy(&bytes[at], &word, sizeof(word));
  }
}

// It may overwrite `bytes`, and stops at the first cell whose value would change.
std::optional<LostCell> ConvertCells(const CellFormat& format, std::span<std::byte> bytes,
                                     DType dtype, void* out) {
  if (format.swapped && format.width == 2) SwapBytes<uint16_t>(bytes);
  if (format.swapped && format.width == 4) SwapBytes<uint32_t>(bytes);
  if (format.swapped && format.width == 8) SwapBytes<uint64_t>(bytes);
  return WithCellType(dtype, [&]<typename To>(To) {
    return WithStoredType(format, [&]<typename Stored>(Stored) {
      return ConvertAll<Stored>(bytes, static_cast<To*>(out));
    });
  });
}

}  // namespace

DType DefaultDType(const CellFormat& format) {
  if (format.kind == StoredKind::kBrainFloat) return DType::kFloat;
  if (format.kind != StoredKind::kFloat) return DType::kInt64;
  return format.width == sizeof(double) ? DType::kDouble : DType::kFloat;
}

bool IsNative(const CellFormat& format, DType dtype) {
  const StoredKind kind =
      dtype == DType::kBFloat16 ? StoredKind::kBrainFloat : StoredKind{InfoOf(dtype).numpy};
  return !format.swapped && format.width == SizeOf(dtype) && format.kind == kind;
}

absl::Status CellReader::Read(int64_t first, int64_t count, void* out) {
  if (IsNative(array_.format, dtype_)) return ReadBytes(first, count, out);
  for (int64_t done = 0; done < count; done += kChunkCells) {
    const int64_t chunk = std::min(kChunkCells, count - done);
    buffer_.resize(chunk * array_.format.width);
    WEIR_RETURN_IF_ERROR(ReadBytes(first + done, chunk, buffer_.data()));
    void* next = static_cast<std::byte*>(out) + done * SizeOf(dtype_);
    const std::optional<LostCell> lost = ConvertCells(array_.format, buffer_, dtype_, next);
    if (!lost.has_value()) continue;
    const int64_t index = first + done + static_cast<int64_t>(lost->index);
    const int64_t row = array_.fortran_order ? index % array_.rows : index / array_.cols;
    const int64_t col = array_.fortran_order ? index / array_.rows : index % array_.cols;
    return absl::OutOfRangeError(absl::StrCat("cell [", row, ", ", col, "] is ", lost->value,
                                              ", which ", Name(dtype_), " cannot hold exactly"));
  }
  return absl::OkStatus();
}

absl::Status CellReader::ReadBytes(int64_t first, int64_t count, void* out) const {
  const size_t width = array_.format.width;
  return file_.Read(array_.data_offset + first * width, count * width, out);
}

}  // namespace weir
