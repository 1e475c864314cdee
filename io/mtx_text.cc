#include "io/mtx_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "io/errors.h"
#include "weir/types.h"

namespace weir::mtx {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 16;
constexpr size_t kMaxLineBytes = size_t{1} << 20;

bool IsDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// std::from_chars takes no '+'.
std::string_view WithoutPlus(std::string_view word) {
  if (!word.starts_with("+-")) absl::ConsumePrefix(&word, "+");
  return word;
}

template <typename T>
std::optional<T> ToReal(std::string_view word) {
  T value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc::invalid_argument || end != word.data() + word.size()) return std::nullopt;
  if (error == std::errc()) return value;
  // Unlike the standard's, Abseil's parser tells underflow from overflow, and gives the sign.
  absl::from_chars(word.data(), word.data() + word.size(), value);
  return std::copysign(std::abs(value) > 1 ? std::numeric_limits<T>::infinity() : T{0}, value);
}

// Whether `digits` spell exactly `magnitude`, which they round to.
template <typename T>
bool IsExact(std::string_view digits, T magnitude) {
  if (magnitude < static_cast<T>(int64_t{1} << std::numeric_limits<T>::digits)) return true;
  std::array<char, std::numeric_limits<T>::max_exponent10 + 1> text = {};
  char* const end =
      std::to_chars(text.data(), text.data() + text.size(), magnitude, std::chars_format::fixed, 0)
          .ptr;
  return digits.substr(digits.find_first_not_of('0')) == std::string_view(text.data(), end);
}

absl::Status NotANumber(std::string_view word, std::string_view expected) {
  if (word.empty()) return Invalid("the entry has no value");
  if (!absl::StrContains(word, ',')) return Expected(expected, word);
  return Invalid(Expected(expected, word).message(),
                 "; write decimals with a point, and no commas");
}

}  // namespace

absl::Status Expected(std::string_view what, std::string_view found) {
  return Invalid("expected ", what, ", found ", Quote(found),
                 absl::StrContains(found, "\xc2\xa0") ? "; replace its no-break space" : "");
}

absl::Status AtLine(int64_t line, const absl::Status& status) {
  return status.ok() ? status : Annotate(status, absl::StrCat("line ", line));
}

absl::StatusOr<std::string_view> LineReader::Next() {
  while (bytes_left() > 0) {
    WEIR_ASSIGN_OR_RETURN(std::string_view line, TakeLine());
    if (number_ == 1) absl::ConsumePrefix(&line, "\xef\xbb\xbf");
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty()) return line;
  }
  return std::string_view();
}

absl::StatusOr<std::string_view> LineReader::NextData() {
  while (true) {
    WEIR_ASSIGN_OR_RETURN(const std::string_view line, Next());
    if (!line.starts_with('%')) return line;
  }
}

absl::StatusOr<std::string_view> LineReader::TakeLine() {
  ++number_;
  while (true) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    const size_t length =
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
    if (length > kMaxLineBytes) return AtLine(number_, Invalid("the line is longer than 1 MiB"));
    // Only the byte after a CR tells whether it is half of a CRLF.
    if (length + 2 <= rest.size() || offset_ == file_.size()) {
      const size_t ending = rest.substr(length).starts_with("\r\n") ? 2 : 1;
      start_ += std::min(length + ending, rest.size());
      return rest.substr(0, length);
    }
    WEIR_RETURN_IF_ERROR(Refill());
  }
}

absl::Status LineReader::Refill() {
  WEIR_ASSIGN_OR_RETURN(const std::string chunk, file_.ReadAtMost(offset_, kChunkBytes));
  buffer_.erase(0, start_).append(chunk);
  start_ = 0;
  offset_ += chunk.size();
  return absl::OkStatus();
}

std::string_view TakeWord(std::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  const std::string_view word(text.begin(), std::ranges::find_if(text, absl::ascii_isspace));
  text.remove_prefix(word.size());
  return word;
}

absl::Status ExpectEnd(std::string_view rest, std::string_view last) {
  rest = absl::StripLeadingAsciiWhitespace(rest);
  return rest.empty() ? absl::OkStatus() : Invalid("unexpected ", Quote(rest), " after ", last);
}

std::optional<int64_t> ParseCount(std::string_view word) {
  word = WithoutPlus(word);
  int64_t count = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), count);
  if (error != std::errc() || end != word.data() + word.size() || word.starts_with('-'))
    return std::nullopt;
  return count;
}

template <std::floating_point T>
absl::StatusOr<T> ParseReal(std::string_view word) {
  const std::string_view number = WithoutPlus(word);
  if (const std::optional<T> value = ToReal<T>(number)) return *value;
  if (const size_t exponent = number.find_first_of("dD"); exponent != std::string_view::npos) {
    std::string respelled(number);
    respelled[exponent] = 'e';
    if (const std::optional<T> value = ToReal<T>(respelled)) return *value;
  }
  return NotANumber(word, "a number");
}

template <std::floating_point T>
absl::StatusOr<T> ParseInteger(std::string_view word) {
  std::string_view digits = WithoutPlus(word);
  const bool negative = absl::ConsumePrefix(&digits, "-");
  if (!IsDigits(digits)) return NotANumber(word, "an integer, as the header says");
  const T magnitude = *ToReal<T>(digits);
  if (IsExact(digits, magnitude)) return negative ? 0 - magnitude : magnitude;
  return absl::OutOfRangeError(absl::StrCat("the value is ", Quote(word), ", which ",
                                            Name(kDTypeOf<T>), " cannot hold exactly"));
}

template absl::StatusOr<float> ParseReal(std::string_view);
template absl::StatusOr<double> ParseReal(std::string_view);
template absl::StatusOr<float> ParseInteger(std::string_view);
template absl::StatusOr<double> ParseInteger(std::string_view);

}  // namespace weir::mtx
