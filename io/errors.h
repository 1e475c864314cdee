// Errors that every file format words the same way.

#ifndef WEIR_IO_ERRORS_H_
#define WEIR_IO_ERRORS_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "weir/types.h"

namespace weir {

inline constexpr size_t kMaxQuotedBytes = 32;

// Text from a file, made fit for a message.
std::string Quote(std::string_view text, size_t most_bytes = kMaxQuotedBytes);
// Names of tensors and files are long, and differ at their ends.
inline std::string QuoteName(std::string_view name) { return Quote(name, 128); }

// `status` with the path before its message. Never throws.
absl::Status NameFile(const absl::Status& status, const std::filesystem::path& path);

// Fails with ResourceExhausted if the host lacks the `bytes` that reading a `shape` takes. Linux
// may grant more memory than there is, and kill the process that then fills it.
absl::Status CheckFitsInMemory(const Shape& shape, size_t bytes);

}  // namespace weir

#endif  // WEIR_IO_ERRORS_H_
