// Damages valid files at random. Each reader must give a well-formed matrix or a clean error.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/io/scratch_file.h"
#include "tests/support/matchers.h"
#include "weir/matrix_market.h"
#include "weir/npy.h"
#include "weir/safetensors.h"

ABSL_FLAG(int, fuzz_rounds, 4000, "How many damaged files each reader gets.");
ABSL_FLAG(uint32_t, fuzz_seed, 1, "Chooses the damage.");

namespace weir {
namespace {

using enum absl::StatusCode;

void Mutate(std::string& file, std::string_view syntax, std::mt19937& random) {
  const size_t at = random() % file.size();
  const char token = syntax[random() % syntax.size()];
  const size_t count = 1 + random() % 16;
  switch (random() % 8) {
    case 0:
      file[at] = static_cast<char>(random());
      break;
    case 1:
      file.erase(at, 1 + count % 4);
      break;
    case 2:
      file.resize(at);
      break;
    case 3:
      file.insert(at, file.substr(random() % file.size(), count));
      break;
    case 4:
    case 5: {  // Longer numbers, at the cost of any padding, so that a header keeps its length.
      const size_t padding = file.find(std::string(count, ' '), at);
      if (padding != std::string::npos) file.erase(padding, count);
      file.insert(at, count, token);
      break;
    }
    default:
      file[at] = token;
  }
}

void CheckCompressedRows(const HostMatrix& matrix) {
  ASSERT_EQ(matrix.offset(0), 0);
  ASSERT_EQ(matrix.offset(matrix.rows()), matrix.shape().entries);
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    ASSERT_LE(matrix.offset(row), matrix.offset(row + 1));
    int64_t previous = -1;
    for (int64_t i = matrix.offset(row); i < matrix.offset(row + 1); ++i) {
      ASSERT_GT(matrix.column(i), previous);
      previous = matrix.column(i);
    }
    ASSERT_LT(previous, matrix.cols());
  }
}

void CheckMatrix(const HostMatrix& matrix, int64_t file_bytes) {
  ASSERT_OK(matrix.status());
  ASSERT_GE(std::min(matrix.rows(), matrix.cols()), 0);
  ASSERT_LE(matrix.is_sparse() ? matrix.shape().entries : matrix.shape().cells(), file_bytes);
  if (matrix.is_sparse()) CheckCompressedRows(matrix);
}

// Empty rows take memory but no room in a file, so a tiny valid file can need gigabytes. Whether
// any word, as a number of rows, would be slow to read and yet might not be refused.
bool MayBeTall(std::string_view file) {
  for (std::string_view word : absl::StrSplit(file, absl::ByAnyChar(" \t\n\v\f\r"))) {
    int64_t number = 0;
    if (absl::SimpleAtoi(word, &number) && number > 10'000 && number < 1'000'000'000'000)
      return true;
  }
  return false;
}

std::string Npy(std::string_view descr, std::string_view fortran, std::string_view shape,
                size_t data_bytes, char version = 1) {
  std::string file = absl::StrCat("\x93NUMPY", std::string{version, 0});
  file += version == 1 ? std::string{118, 0} : std::string{116, 0, 0, 0};
  absl::StrAppend(&file, "{'descr': '", descr, "', 'fortran_order': ", fortran,
                  ", 'shape': ", shape, ", }");
  file.resize(127, ' ');
  file += '\n';
  for (size_t i = 0; i < data_bytes; ++i) file += static_cast<char>(i * 37);
  return file;
}

struct Target {
  std::vector<std::string> seeds;
  std::string_view syntax;
  std::vector<absl::StatusCode> errors;
  bool (*skip)(std::string_view file) = nullptr;
};

class FuzzTest : public ScratchFileTest {
 protected:
  void Fuzz(const Target& target, absl::FunctionRef<absl::StatusOr<HostMatrix>()> read) {
    const int rounds = absl::GetFlag(FLAGS_fuzz_rounds);
    int accepted = 0;
    int refused = 0;
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
      std::string file = target.seeds[random_() % target.seeds.size()];
      for (size_t edits = 1 + random_() % 3; edits > 0 && !file.empty(); --edits)
        Mutate(file, target.syntax, random_);
      if (target.skip != nullptr && target.skip(file)) continue;
      SCOPED_TRACE(absl::StrCat("round ", round, ": ", absl::CHexEscape(file)));
      Save(file);
      const absl::StatusOr<HostMatrix> matrix = read();
      if (matrix.ok()) {
        ++accepted;
        CheckMatrix(*matrix, std::ssize(file));
      } else {
        ++refused;
        ASSERT_THAT(target.errors, testing::Contains(matrix.status().code())) << matrix.status();
        CheckMessage(matrix.status().message());
      }
    }
    EXPECT_GT(accepted, rounds / 100);
    EXPECT_GT(refused, rounds / 100);
  }

  void CheckMessage(std::string_view message) const {
    ASSERT_TRUE(message.starts_with(path_.native() + ": ")) << message;
    message.remove_prefix(path_.native().size());
    ASSERT_LT(message.size(), 256U) << message;
    ASSERT_TRUE(std::ranges::all_of(message, absl::ascii_isprint)) << message;
  }

  std::mt19937 random_{absl::GetFlag(FLAGS_fuzz_seed)};
};

TEST_F(FuzzTest, ADamagedNpyFileGivesASmallMatrixOrAShortPrintableError) {
  const std::vector<std::optional<DType>> dtypes = {
      {}, DType::kFloat, DType::kDouble, DType::kInt64};
  // An attempt at a huge allocation would show as ResourceExhausted.
  Fuzz({.seeds = {Npy("<f8", "False", "(2, 3)", 48), Npy(">i2", "True", "(4L, 6L)", 48),
                  Npy("|b1", "False", "(0, 7)", 0), Npy("<f2", "False", "(24,)", 48, 3)},
        .syntax = "{}()[],:'\" L-<>|fiub0123456789",
        .errors = {kInvalidArgument, kDataLoss, kOutOfRange}},
       [&] { return ReadNpy(path_, {.dtype = dtypes[random_() % dtypes.size()]}); });
}

TEST_F(FuzzTest, ADamagedSafetensorsFileGivesSmallMatricesOrAShortPrintableError) {
  Fuzz({.seeds = {TensorFile(R"({"a":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}        )",
                             std::string(24, 'x')),
                  TensorFile(R"({"__metadata__":{"k":"v"},"b":{"dtype":"BF16","shape":[2,1,2],)"
                             R"("data_offsets":[8,16]},"e":{"dtype":"U8","shape":[0,9],)"
                             R"("data_offsets":[8,8]},"a":{"dtype":"I64","shape":[],)"
                             R"("data_offsets":[0,8]}}                )",
                             std::string(16, 'y'))},
        .syntax = "{}[],:\"\\ -.eFIB0123456789",
        .errors = {kInvalidArgument, kDataLoss, kOutOfRange}},
       [&]() -> absl::StatusOr<HostMatrix> {
         const absl::StatusOr<Safetensors> file = Safetensors::Open(path_);
         if (!file.ok()) return file.status();
         absl::StatusOr<HostMatrix> last = HostMatrix::Dense(0, 0, std::vector<float>());
         for (const TensorInfo& tensor : file->tensors()) {
           last =
               random_() % 2 == 0 ? file->Map(tensor.name) : file->Read(tensor.name, DType::kFloat);
           if (!last.ok()) break;
           if (last->shape().cells() > 0)
             static_cast<void>(last->at(last->rows() - 1, last->cols() - 1));
         }
         return last;
       });
}

TEST_F(FuzzTest, ADamagedMatrixMarketFileGivesASmallMatrixOrAShortPrintableError) {
  std::vector<std::string> seeds = {
      "coordinate real general\n% note\n3 4 4\n1 1 1.5\n3 4 -2e-3\n2 2 +1D2\n1 1 inf\n",
      "coordinate real symmetric\r\n3 3 4\r\n1 1 .25\r\n2 1 7.5\r\n1 3 nan\r\n3 2 1e300\r\n",
      "coordinate integer skew-symmetric\n4 4 3\n2 1 5\n4 2 -16\n3 4 7",
      "coordinate pattern symmetric\n9 9 4\n1 1\n5 2\n\n9 8\n2 6\n",
      "array real general\n2 3\n1.25\n-2.5\n3e10\n0.004\n5.0625\n6.75\n",
      "array integer symmetric\n3 3\n10\n20\n30\n40\n50\n60\n",
      "array real skew-symmetric\n3 3\n1.125\n2.25\n3.5\n",
  };
  for (std::string& seed : seeds) seed.insert(0, "%%MatrixMarket matrix ");
  Fuzz({.seeds = seeds,
        .syntax = " \t\r\n%+-.,eD0123456789",
        .errors = {kInvalidArgument, kDataLoss, kOutOfRange, kResourceExhausted},
        .skip = MayBeTall},
       [&] {
         return ReadMatrixMarket(path_,
                                 {.dtype = random_() % 2 == 0 ? DType::kFloat : DType::kDouble});
       });
}

}  // namespace
}  // namespace weir
