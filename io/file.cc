#include "io/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weir {
namespace {

absl::Status SystemError(std::string_view what) { return absl::ErrnoToStatus(errno, what); }

absl::Status CheckRegular(const struct stat& info) {
  if (S_ISREG(info.st_mode)) return absl::OkStatus();
  return absl::InvalidArgumentError(S_ISDIR(info.st_mode)
                                        ? "is a directory, not a file"
                                        : "is a pipe, socket or device, not a regular file");
}

// The permissions of the file that is about to be replaced, if there is one.
absl::StatusOr<std::optional<mode_t>> PermissionsToKeep(const std::filesystem::path& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) {
    if (errno == ENOENT) return std::nullopt;
    return SystemError("cannot write");
  }
  WEIR_RETURN_IF_ERROR(CheckRegular(info));
  // Renaming would replace a read-only file without complaint.
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return SystemError("cannot write");
  return info.st_mode & ACCESSPERMS;
}

// Unlike std::filesystem::canonical, this also follows a link to a file that does not exist yet.
absl::StatusOr<std::filesystem::path> FollowLinks(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  for (int links = 0; links <= kMaxLinks; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
  return absl::ErrnoToStatus(ELOOP, "cannot write");
}

struct Draft {
  std::filesystem::path path;
  Descriptor descriptor;
};

// A new, empty file. Unlike mkstemp, this lets the umask decide its permissions.
absl::StatusOr<Draft> CreateDraft(const std::filesystem::path& directory, mode_t permissions) {
  for (int64_t attempt = 0;; ++attempt) {
    std::filesystem::path path = directory / absl::StrCat(".weir-", getpid(), "-", attempt, ".tmp");
    const int number = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
    if (number >= 0) return Draft{.path = std::move(path), .descriptor = Descriptor(number)};
    if (errno != EEXIST) return SystemError("cannot create a file in its directory");
  }
}

absl::Status WriteAll(const Descriptor& descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor.get(), bytes.data(), bytes.size()));
    if (written < 0) return SystemError("cannot write");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

absl::StatusOr<InputFile> InputFile::Open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat info = {};
  if (descriptor.get() < 0 || fstat(descriptor.get(), &info) != 0) {
    return SystemError("cannot open");
  }
  WEIR_RETURN_IF_ERROR(CheckRegular(info));
  return InputFile(std::move(descriptor), info.st_size);
}

absl::Status InputFile::Read(uint64_t offset, size_t count, void* out) const {
  for (size_t done = 0; done < count;) {
    const ssize_t got = TEMP_FAILURE_RETRY(pread(descriptor_.get(), static_cast<char*>(out) + done,
                                                 count - done, static_cast<off_t>(offset + done)));
    if (got < 0) return SystemError("cannot read");
    if (got == 0) return absl::DataLossError("truncated while it was being read");
    done += got;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadAtMost(uint64_t offset, size_t count) const {
  std::string bytes(std::min<uint64_t>(count, size_ - std::min(offset, size_)), '\0');
  WEIR_RETURN_IF_ERROR(Read(offset, bytes.size(), bytes.data()));
  return bytes;
}

absl::StatusOr<std::shared_ptr<const void>> InputFile::Map(uint64_t offset, size_t count) const {
  // Touching a page past the end would kill the process.
  struct stat info = {};
  if (fstat(descriptor_.get(), &info) != 0) return SystemError("cannot map");
  if (std::cmp_less(info.st_size, offset + count))
    return absl::DataLossError("truncated since it was opened");
  const size_t lead = offset % sysconf(_SC_PAGESIZE);
  void* const pages = mmap(nullptr, lead + count, PROT_READ, MAP_PRIVATE, descriptor_.get(),
                           static_cast<off_t>(offset - lead));
  if (pages == MAP_FAILED) return SystemError("cannot map");
  return std::shared_ptr<const void>(
      static_cast<char*>(pages) + lead,
      [pages, bytes = lead + count](const void*) { munmap(pages, bytes); });
}

absl::Status ReplaceFile(const std::filesystem::path& path,
                         std::initializer_list<std::string_view> parts) {
  return ReplaceFileInPieces(path, [&](AppendBytes append) {
    for (std::string_view part : parts) WEIR_RETURN_IF_ERROR(append(part));
    return absl::OkStatus();
  });
}

absl::Status ReplaceFileInPieces(const std::filesystem::path& path,
                                 absl::FunctionRef<absl::Status(AppendBytes)> write) {
  if (path.empty()) return absl::InvalidArgumentError("the path is empty");
  WEIR_ASSIGN_OR_RETURN(const std::optional<mode_t> kept, PermissionsToKeep(path));
  WEIR_ASSIGN_OR_RETURN(const std::filesystem::path target, FollowLinks(path));
  WEIR_ASSIGN_OR_RETURN(const Draft draft,
                        CreateDraft(target.parent_path(), kept.value_or(DEFFILEMODE)));
  absl::Cleanup discard = [&] { unlink(draft.path.c_str()); };
  // This restores what the umask took away. A file system without permissions may refuse.
  if (kept.has_value()) fchmod(draft.descriptor.get(), *kept);
  WEIR_RETURN_IF_ERROR(
      write([&](std::string_view bytes) { return WriteAll(draft.descriptor, bytes); }));
  // A full disk may show only here, and the name must not reach the disk before the contents do.
  if (fsync(draft.descriptor.get()) != 0) return SystemError("cannot write");
  if (std::rename(draft.path.c_str(), target.c_str()) != 0) return SystemError("cannot replace");
  std::move(discard).Cancel();
  return absl::OkStatus();
}

}  // namespace weir
