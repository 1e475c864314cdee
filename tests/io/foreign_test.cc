// What both readers say about files in other formats.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "tests/io/scratch_file.h"
#include "tests/support/matchers.h"
#include "weir/matrix_market.h"
#include "weir/npy.h"

namespace weir {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

class ForeignFileTest : public ScratchFileTest {
 protected:
  void ExpectNamed(std::string_view bytes, std::string_view name) {
    Save(bytes);
    for (const absl::Status& status : {ReadMatrixMarket(path_).status(), ReadNpy(path_).status(),
                                       ReadNpyShape(path_).status()}) {
      EXPECT_TRUE(Fails(status, kInvalid, name));
      EXPECT_EQ(status.message().find_first_of("\\\""), std::string_view::npos) << status;
    }
  }
};

// The first bytes of each, as its own tools write it.
TEST_F(ForeignFileTest, BothReadersNameTheFormatAndQuoteNoByte) {
  for (const auto& [hex, name] : std::vector<std::pair<std::string_view, std::string_view>>{
           {"1f8b0800000000000203", "gzip"},
           {"425a6839314159265359", "bzip2"},
           {"fd377a585a000004e6d6", "xz"},
           {"5d00008000ffffffffff", "LZMA"},
           {"28b52ffd045811000031", "Zstandard"},
           {"04224d186440a7020000", "LZ4"},
           {"504b0304140000000000", "zip"},
           {"377abcaf271c0004", "7z"},
           {"894844460d0a1a0a", "HDF5"},
           {"4d41544c414220352e30", "MATLAB"},
           {"80049509000000000000", "pickle"},
           {"38000000000000007b22", "safetensors"},
           {"fffe250025004d00", "UTF-16"},
           {"250025004d006100", "UTF-16"},
           {"7f454c4602010100", "binary file of an unknown format"}}) {
    std::string bytes;
    ASSERT_TRUE(absl::HexStringToBytes(hex, &bytes));
    ExpectNamed(bytes, name);
  }
  ExpectNamed("a.mtx" + std::string(252, '\0') + "ustar", "tar archive");
  ExpectNamed(std::string(2 << 20, '\0'), "binary file");
}

TEST_F(ForeignFileTest, TextWithColourCodesIsNotCalledBinary) {
  Save("\x1b[1m%%MatrixMarket");
  EXPECT_TRUE(Fails(ReadMatrixMarket(path_), kInvalid, "line 1: not a Matrix Market file"));
}

TEST_F(ForeignFileTest, EachReaderPointsToTheOther) {
  const HostMatrix one = HostMatrix::Dense<double>(1, 1, {1});
  ASSERT_OK(WriteNpy(path_, one));
  EXPECT_TRUE(Fails(ReadMatrixMarket(path_), kInvalid, "read it with ReadNpy"));
  ASSERT_OK(WriteMatrixMarket(path_, one));
  EXPECT_TRUE(Fails(ReadNpy(path_), kInvalid, "read it with ReadMatrixMarket"));
}

}  // namespace
}  // namespace weir
