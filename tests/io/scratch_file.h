// A fixture with a file to save and read.

#ifndef WEIR_TESTS_IO_SCRATCH_FILE_H_
#define WEIR_TESTS_IO_SCRATCH_FILE_H_

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include "tests/support/matchers.h"

namespace weir {

// A safetensors file with this header and these bytes of cells.
inline std::string TensorFile(std::string_view header, std::string_view cells = "") {
  std::string file;
  for (int shift = 0; shift < 64; shift += 8) file += static_cast<char>(header.size() >> shift);
  return file.append(header).append(cells);
}

// `path_` names a file, absent at first, in a folder of the test's own.
class ScratchFileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "io-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
    path_ = folder_ / "matrix";
  }

  void TearDown() override { std::filesystem::remove_all(folder_); }

  void Save(std::string_view bytes) const {
    std::filesystem::remove(path_);  // Truncating it instead would have ext4 flush every version.
    std::ofstream(path_, std::ios::binary) << bytes;
  }

  std::string Contents() const {
    std::ifstream file(path_, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  int64_t FileCount() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

  std::filesystem::path folder_;
  std::filesystem::path path_;
};

}  // namespace weir

#endif  // WEIR_TESTS_IO_SCRATCH_FILE_H_
