// Reading parts of a file, and replacing a whole one. Callers add the path to the errors.

#ifndef WEIR_IO_FILE_H_
#define WEIR_IO_FILE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace weir {

// Owns a file descriptor, unless it is negative.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

// A regular file, open for reading.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path);

  // The size in bytes when the file was opened.
  uint64_t size() const { return size_; }

  // Reads exactly `count` bytes. Fails with DataLoss if the file ends first.
  absl::Status Read(uint64_t offset, size_t count, void* out) const;

  // Reads `count` bytes, or as many as lie before size().
  absl::StatusOr<std::string> ReadAtMost(uint64_t offset, size_t count) const;

  // Maps `count` bytes, at least 1, for reading. The mapping lasts as long as the result.
  absl::StatusOr<std::shared_ptr<const void>> Map(uint64_t offset, size_t count) const;

 private:
  InputFile(Descriptor descriptor, uint64_t size)
      : descriptor_(std::move(descriptor)), size_(size) {}

  Descriptor descriptor_;
  uint64_t size_;
};

// Makes `parts`, joined, the contents of the regular file that `path` leads to, which need not
// exist. A failure changes nothing and leaves nothing behind.
absl::Status ReplaceFile(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts);

// Adds bytes to the end of a file that is being written.
using AppendBytes = absl::FunctionRef<absl::Status(std::string_view)>;

// As ReplaceFile, with the contents that `write` appends. An error from `write` is a failure.
absl::Status ReplaceFileInPieces(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(AppendBytes)> write);

}  // namespace weir

#endif  // WEIR_IO_FILE_H_
