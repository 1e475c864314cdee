// The disk tier's one file.

#ifndef WEIR_MEMORY_SPILL_FILE_H_
#define WEIR_MEMORY_SPILL_FILE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "memory/free_list.h"

namespace weir {

struct DiskOptions {
  std::string folder;  // Empty means that there is no disk tier.
  size_t budget = 0;
  std::function<absl::Status()> fault;  // For tests: asked before each read and write.
};

struct DiskCopy {
  Pieces pieces;
  uint32_t checksum = 0;
};

// The file has no name, so only this user can reach it, and it vanishes with the process however
// that ends. One thread takes, gives and writes; any thread may read a copy that is complete.
class SpillFile {
 public:
  // Goes through a copy from start to end, adding up its checksum.
  class Cursor {
   public:
    Cursor(const SpillFile& file, const Pieces& pieces) : file_(file), pieces_(pieces) {}

    absl::Status Write(const void* from, size_t bytes);
    absl::Status Read(void* to, size_t bytes);
    uint32_t checksum() const { return checksum_; }

   private:
    template <typename Data, typename Call>
    absl::Status Move(Data* data, size_t bytes, Call call, const char* doing);

    const SpillFile& file_;
    const Pieces& pieces_;
    size_t piece_ = 0;
    size_t offset_ = 0;  // In that piece.
    uint32_t checksum_ = 0;
  };

  static absl::StatusOr<std::unique_ptr<SpillFile>> Create(const DiskOptions& options);
  ~SpillFile();
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  // The caller keeps the total taken within the budget.
  Pieces Take(size_t bytes) { return free_.Take(bytes); }
  // Also gives the space back to the file system.
  void Give(const Pieces& pieces);

 private:
  SpillFile(int descriptor, DiskOptions options);

  const int descriptor_;
  const DiskOptions options_;
  FreeList free_;
};

}  // namespace weir

#endif  // WEIR_MEMORY_SPILL_FILE_H_
