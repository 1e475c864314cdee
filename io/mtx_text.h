// The lines, words and numbers of a Matrix Market file.

#ifndef WEIR_IO_MTX_TEXT_H_
#define WEIR_IO_MTX_TEXT_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "io/file.h"

namespace weir::mtx {

absl::Status Invalid(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Says that `found` stands where `what` belongs. Names a no-break space, which editors hide.
absl::Status Expected(std::string_view what, std::string_view found);

// `status` with the line's number before its message. OK stays OK.
absl::Status AtLine(int64_t line, const absl::Status& status);

// Streams the lines of a file, which must outlive it. A line ends with LF, CRLF, CR or the file.
// A UTF-8 byte-order mark at the start is dropped.
class LineReader {
 public:
  explicit LineReader(const InputFile& file) : file_(file) {}

  // The next line that is not blank, without the blanks around it, and valid until the next call.
  // Empty at the end of the file. Fails on a line of over 1 MiB.
  absl::StatusOr<std::string_view> Next();

  // The same, but passes over comments too.
  absl::StatusOr<std::string_view> NextData();

  // Of the last line read, counting every line from 1.
  int64_t number() const { return number_; }

  uint64_t bytes_left() const { return file_.size() - offset_ + (buffer_.size() - start_); }

 private:
  absl::StatusOr<std::string_view> TakeLine();
  absl::Status Refill();

  const InputFile& file_;
  std::string buffer_;
  size_t start_ = 0;     // Of the next line, in `buffer_`.
  uint64_t offset_ = 0;  // Of the byte after `buffer_`, in the file.
  int64_t number_ = 0;
};

// Removes the first word from `text`. Empty if there is none.
std::string_view TakeWord(std::string_view& text);

// Fails if `rest`, which follows the `last` thing that belongs on a line, has a word.
absl::Status ExpectEnd(std::string_view rest, std::string_view last);

// A size or an index. Nothing unless the word is all digits, after an optional '+', and fits.
std::optional<int64_t> ParseCount(std::string_view word);

// Rounds to the nearest T, which may be zero or infinity. The exponent may start with Fortran's D.
template <std::floating_point T>
absl::StatusOr<T> ParseReal(std::string_view word);

// Fails with OutOfRange unless T holds the integer exactly.
template <std::floating_point T>
absl::StatusOr<T> ParseInteger(std::string_view word);

}  // namespace weir::mtx

#endif  // WEIR_IO_MTX_TEXT_H_
