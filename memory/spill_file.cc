#include "memory/spill_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/crc/crc32c.h"
#include "base/status.h"

namespace weir {

absl::StatusOr<std::unique_ptr<SpillFile>> SpillFile::Create(const DiskOptions& options) {
  const int descriptor =
      open(options.folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) {
    const int error = errno;
    return absl::ErrnoToStatus(error, "cannot make an unnamed spill file in " + options.folder);
  }
  return std::unique_ptr<SpillFile>(new SpillFile(descriptor, options));
}

SpillFile::SpillFile(int descriptor, DiskOptions options)
    : descriptor_(descriptor), options_(std::move(options)) {
  free_.Give({0, options_.budget});
}

SpillFile::~SpillFile() { close(descriptor_); }

void SpillFile::Give(const Pieces& pieces) {
  for (const Piece& piece : pieces) {
    // If the file system cannot punch holes, the space is still used again.
    fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(piece.start), static_cast<off_t>(piece.bytes));
    free_.Give(piece);
  }
}

template <typename Data, typename Call>
absl::Status SpillFile::Cursor::Move(Data* data, size_t bytes, Call call, const char* doing) {
  if (file_.options_.fault != nullptr) WEIR_RETURN_IF_ERROR(file_.options_.fault());
  for (size_t done = 0; done < bytes;) {
    const Piece& piece = pieces_[piece_];
    const ssize_t moved =
        call(file_.descriptor_, data + done, std::min(bytes - done, piece.bytes - offset_),
             static_cast<off_t>(piece.start + offset_));
    const int error = errno;
    if (moved < 0 && error == EINTR) continue;
    if (moved < 0) {
      return absl::ErrnoToStatus(error,
                                 absl::StrCat(doing, " the spill file in ", file_.options_.folder));
    }
    if (moved == 0) return absl::DataLossError("the spill file has been cut short");
    done += moved;
    offset_ += moved;
    if (offset_ < piece.bytes) continue;
    ++piece_;
    offset_ = 0;
  }
  checksum_ = static_cast<uint32_t>(absl::ExtendCrc32c(absl::crc32c_t(checksum_), {data, bytes}));
  return absl::OkStatus();
}

absl::Status SpillFile::Cursor::Write(const void* from, size_t bytes) {
  return Move(static_cast<const char*>(from), bytes, pwrite, "writing");
}

absl::Status SpillFile::Cursor::Read(void* to, size_t bytes) {
  return Move(static_cast<char*>(to), bytes, pread, "reading");
}

}  // namespace weir
