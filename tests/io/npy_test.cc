#include "weir/npy.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;

static_assert(std::endian::native == std::endian::little, "Little() and Big() assume it");

template <typename T>
std::string Little(const std::vector<T>& cells) {
  return {reinterpret_cast<const char*>(cells.data()), cells.size() * sizeof(T)};
}

template <typename T>
std::string Big(const std::vector<T>& cells) {
  std::string bytes = Little(cells);
  for (auto at = bytes.begin(); at != bytes.end(); at += sizeof(T))
    std::reverse(at, at + sizeof(T));
  return bytes;
}

std::string Framed(std::string dictionary, std::string_view data = "", char version = 1,
                   size_t alignment = 64) {
  const size_t length_bytes = version == 1 ? 2 : 4;
  while ((8 + length_bytes + dictionary.size() + 1) % alignment != 0) dictionary += ' ';
  dictionary += '\n';
  return absl::StrCat("\x93NUMPY", std::string{version, 0},
                      Little<size_t>({dictionary.size()}).substr(0, length_bytes), dictionary,
                      data);
}

std::string Dictionary(std::string_view descr, std::string_view shape, bool fortran = false) {
  return absl::StrCat("{'descr': '", descr, "', 'fortran_order': ", fortran ? "True" : "False",
                      ", 'shape': ", shape, ", }");
}

std::string Npy(std::string_view descr, std::string_view shape, std::string_view data = "") {
  return Framed(Dictionary(descr, shape), data);
}

std::string FortranNpy(std::string_view descr, std::string_view shape, std::string_view data = "") {
  return Framed(Dictionary(descr, shape, /*fortran=*/true), data);
}

std::string Contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

template <CellType T>
testing::AssertionResult Holds(const absl::StatusOr<HostMatrix>& matrix, int64_t rows, int64_t cols,
                               const std::vector<T>& cells) {
  if (!matrix.ok()) return testing::AssertionFailure() << matrix.status();
  if (matrix->status().ok() && matrix->shape() == Shape{rows, cols, kDTypeOf<T>} &&
      std::ranges::equal(matrix->values<T>(), cells)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << *matrix;
}

class NpyTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "npy-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
    path_ = folder_ / "m.npy";
  }

  void TearDown() override { fs::remove_all(folder_); }

  void Save(std::string_view bytes) const {
    fs::remove(path_);  // Truncating it instead would have ext4 flush every version.
    std::ofstream(path_, std::ios::binary) << bytes;
  }

  absl::StatusOr<HostMatrix> Read(std::string_view bytes, std::optional<DType> dtype = {}) const {
    Save(bytes);
    absl::StatusOr<HostMatrix> matrix = ReadNpy(path_, {.dtype = dtype});
    EXPECT_TRUE(matrix.ok() || matrix.status().message().starts_with(path_.string() + ": "));
    return matrix;
  }

  template <typename T>
  void ExpectRangeSurvives(const std::string& code) const {
    constexpr T kLow = std::numeric_limits<T>::min();
    constexpr T kHigh = std::numeric_limits<T>::max();
    const std::vector<int64_t> expected = {kLow, 1, kHigh};
    EXPECT_TRUE(Holds(Read(Npy("<" + code, "(3,)", Little<T>({kLow, 1, kHigh}))), 3, 1, expected));
    EXPECT_TRUE(Holds(Read(Npy(">" + code, "(3,)", Big<T>({kLow, 1, kHigh}))), 3, 1, expected));
  }

  int64_t FileCount() const { return std::distance(fs::directory_iterator(folder_), {}); }

  const std::string six_doubles_ = Little<double>({1, 2, 3, 4, 5, 6});
  const HostMatrix matrix_ = HostMatrix::Dense(2, 3, {1, 2, 3, 4, 5, 6});
  const std::string matrix_file_ = Npy("<f8", "(2, 3)", six_doubles_);
  fs::path folder_;
  fs::path path_;
};

TEST_F(NpyTest, ReadsSomeRowsInEitherLayout) {
  for (const std::string& file : {Npy("<f8", "(3, 2)", six_doubles_),
                                  FortranNpy(">f4", "(3, 2)", Big<float>({1, 3, 5, 2, 4, 6}))}) {
    Save(file);
    const auto rows = [&](int64_t first, std::optional<int64_t> count) {
      return ReadNpy(path_, {.dtype = DType::kDouble, .first_row = first, .rows = count});
    };
    EXPECT_EQ(ReadNpyShape(path_).value_or(Shape()).rows, 3);
    EXPECT_TRUE(Holds<double>(rows(1, 1), 1, 2, {3, 4}));
    EXPECT_TRUE(Holds<double>(rows(0, 2), 2, 2, {1, 2, 3, 4}));
    EXPECT_TRUE(Holds<double>(rows(1, std::nullopt), 2, 2, {3, 4, 5, 6}));
    EXPECT_TRUE(Holds<double>(rows(3, 0), 0, 2, {}));
    for (const auto& outside : {rows(-1, 1), rows(2, 2), rows(4, 0), rows(0, -1)})
      EXPECT_TRUE(Fails(outside, kInvalidArgument, "not among the array's 3"));
  }
  EXPECT_TRUE(Fails(ReadNpyShape(folder_ / "absent.npy"), kNotFound, "absent.npy"));
}

TEST_F(NpyTest, ReadsEveryVersionAtEitherAlignment) {
  for (char version : {'\1', '\2', '\3'}) {
    for (size_t alignment : {16, 64}) {
      const std::string file =
          Framed(Dictionary("<f8", "(2, 3)"), six_doubles_, version, alignment);
      EXPECT_TRUE(Holds<double>(Read(file), 2, 3, {1, 2, 3, 4, 5, 6}));
    }
  }
}

TEST_F(NpyTest, ReadsEverySpellingOfTheDictionary) {
  for (const std::string& dictionary : std::vector<std::string>{
           Dictionary("<f8", "(2L, 3L)"),
           Dictionary("=f8", "(2,3,)"),
           Dictionary("f8", "(2, 3)") + std::string(1000, ' '),
           "{'shape':(2,3),'fortran_order':False,'descr':'<f8'}",
           "{ \"fortran_order\" : False ,\n\t\"descr\" : \"<f8\" , \"shape\" : ( 2 , 3 ) }",
       }) {
    EXPECT_TRUE(Holds<double>(Read(Framed(dictionary, six_doubles_)), 2, 3, {1, 2, 3, 4, 5, 6}))
        << dictionary;
  }
}

TEST_F(NpyTest, AVectorIsAColumnAndAScalarIsOneByOne) {
  EXPECT_TRUE(Holds<double>(Read(Npy("<f8", "(6,)", six_doubles_)), 6, 1, {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(Holds<float>(Read(Npy("<f4", "()", Little<float>({7}))), 1, 1, {7}));
}

TEST_F(NpyTest, AnEmptyArrayKeepsItsShape) {
  EXPECT_TRUE(Holds<double>(Read(Npy("<f8", "(0,)")), 0, 1, {}));
  EXPECT_TRUE(Holds<int64_t>(Read(FortranNpy(">i2", "(0, 3)")), 0, 3, {}));
  EXPECT_TRUE(Holds<float>(Read(FortranNpy("<f2", "(1000000000000, 0)")), 1000000000000, 0, {}));
}

TEST_F(NpyTest, IntegersBecomeInt64InEitherByteOrder) {
  ExpectRangeSurvives<int8_t>("i1");
  ExpectRangeSurvives<int16_t>("i2");
  ExpectRangeSurvives<int32_t>("i4");
  ExpectRangeSurvives<int64_t>("i8");
  ExpectRangeSurvives<uint8_t>("u1");
  ExpectRangeSurvives<uint16_t>("u2");
  ExpectRangeSurvives<uint32_t>("u4");
  EXPECT_TRUE(
      Holds<int64_t>(Read(Npy(">u8", "()", Big<uint64_t>({INT64_MAX}))), 1, 1, {INT64_MAX}));
}

TEST_F(NpyTest, AnyNonzeroBoolIsOne) {
  EXPECT_TRUE(
      Holds<int64_t>(Read(Npy("|b1", "(3,)", Little<uint8_t>({0, 1, 255}))), 3, 1, {0, 1, 1}));
}

TEST_F(NpyTest, ReadsBigEndianFloats) {
  EXPECT_TRUE(Holds<float>(Read(Npy(">f4", "(2,)", Big<float>({0.1F, -3}))), 2, 1, {0.1F, -3}));
  EXPECT_TRUE(Holds<double>(Read(Npy(">f8", "(2,)", Big<double>({0.1, -3}))), 2, 1, {0.1, -3}));
}

TEST_F(NpyTest, Float16WidensExactly) {
  const std::vector<uint16_t> bits = {0x3c00, 0xc100, 0x7bff, 0x0001, 0x0400, 0xfc00};
  const std::vector<float> values = {1,        -2.5,     65504,
                                     0x1p-24F, 0x1p-14F, -std::numeric_limits<float>::infinity()};
  EXPECT_TRUE(Holds(Read(Npy("<f2", "(6,)", Little(bits))), 6, 1, values));
  EXPECT_TRUE(Holds(Read(Npy(">f2", "(6,)", Big(bits))), 6, 1, values));
}

TEST_F(NpyTest, CellsLandInPlaceAcrossChunksAndTiles) {
  for (const auto& [rows, cols] :
       {std::pair{2, 3}, {1, 9}, {9, 1}, {3, 30001}, {30001, 3}, {2051, 35}}) {
    const std::string shape = absl::StrCat("(", rows, ", ", cols, ")");
    std::vector<float> by_row;
    std::vector<float> by_col;
    for (int i = 0; i < rows * cols; ++i) {
      const int row = i % rows;
      const int col = i / rows;
      by_row.push_back(static_cast<float>(i));
      by_col.push_back(static_cast<float>(row * cols + col));
    }
    EXPECT_TRUE(Holds(Read(Npy(">f4", shape, Big(by_row))), rows, cols, by_row));
    EXPECT_TRUE(Holds(Read(FortranNpy("<f4", shape, Little(by_col))), rows, cols, by_row));
    EXPECT_TRUE(Holds(Read(FortranNpy("<f4", shape, Little(by_col)), DType::kDouble), rows, cols,
                      std::vector<double>(by_row.begin(), by_row.end())));
  }
}

TEST_F(NpyTest, ConvertsIntegersThatTheTypeHoldsExactly) {
  const std::string integers = Npy("<i8", "(3,)", Little<int64_t>({-7, 16777218, INT64_MIN}));
  EXPECT_TRUE(Holds<float>(Read(integers, DType::kFloat), 3, 1, {-7, 16777218, -0x1p63F}));
  const std::string large = Npy("<u8", "()", Little<uint64_t>({uint64_t{3} << 62}));
  EXPECT_TRUE(Holds<double>(Read(large, DType::kDouble), 1, 1, {0x3p62}));
  const std::string whole = Npy("<f8", "(3,)", Little<double>({-0.0, 1e15, -0x1p63}));
  EXPECT_TRUE(Holds<int64_t>(Read(whole, DType::kInt64), 3, 1, {0, 1000000000000000, INT64_MIN}));
}

TEST_F(NpyTest, DoubleRoundsToFloatOnRequest) {
  EXPECT_TRUE(
      Holds<float>(Read(Npy("<f8", "(3,)", Little<double>({0.1, 1e-300, 1e300})), DType::kFloat), 3,
                   1, {0.1F, 0, std::numeric_limits<float>::infinity()}));
}

TEST_F(NpyTest, RefusesToChangeAnInteger) {
  EXPECT_TRUE(Fails(Read(Npy("<u8", "()", Little<uint64_t>({uint64_t{1} << 63}))), kOutOfRange,
                    "is 9223372036854775808, which int64 cannot hold"));
  for (int32_t cell : {16777217, -16777217, INT32_MAX}) {
    EXPECT_TRUE(Fails(Read(Npy("<i4", "()", Little<int32_t>({cell})), DType::kFloat), kOutOfRange,
                      absl::StrCat("is ", cell, ", which float cannot hold")));
  }
  for (int64_t cell : {9007199254740993, INT64_MAX}) {
    EXPECT_TRUE(Fails(Read(Npy(">i8", "()", Big<int64_t>({cell})), DType::kDouble), kOutOfRange,
                      absl::StrCat("is ", cell, ", which double cannot hold")));
  }
  EXPECT_TRUE(Fails(Read(Npy("<u8", "()", Little<uint64_t>({UINT64_MAX})), DType::kDouble),
                    kOutOfRange, "is 18446744073709551615,"));
}

TEST_F(NpyTest, OnlyWholeFloatsInRangeBecomeInt64) {
  for (const auto& [cell, text] : {std::pair{1.000000001, "is 1.000000001,"},
                                   {0x1p63, "is 9223372036854775808,"},
                                   {-1e300, "is -1e+300,"},
                                   {std::numeric_limits<double>::infinity(), "is inf,"},
                                   {std::numeric_limits<double>::quiet_NaN(), "is nan,"}}) {
    EXPECT_TRUE(
        Fails(Read(Npy("<f8", "()", Little<double>({cell})), DType::kInt64), kOutOfRange, text));
  }
}

TEST_F(NpyTest, NamesTheLostCellInEitherLayout) {
  std::vector<float> cells(120000);
  cells[110001] = 0.5;
  EXPECT_TRUE(Fails(Read(Npy("<f4", "(40000, 3)", Little(cells)), DType::kInt64), kOutOfRange,
                    "cell [36667, 0] is 0.5"));
  EXPECT_TRUE(Fails(Read(FortranNpy("<f4", "(40000, 3)", Little(cells)), DType::kInt64),
                    kOutOfRange, "cell [30001, 2] is 0.5"));
}

TEST_F(NpyTest, SaysWhyAFileIsRefused) {
  for (const auto& [file, cause] : std::vector<std::pair<std::string, std::string_view>>{
           {"1,2\n3,4\n", R"(not an .npy file: it starts with "1,2\n3,4\n")"},
           {Framed("{}", "", 4), "version 4.0"},
           {Framed("{}", "", 2).replace(8, 4, "\xff\xff\xff\xff"), "header length 4294967295"},
           {Npy("<c8", "(0,)"), "\"<c8\" (complex)"},
           {Npy("<f16", "(0,)"), "long double"},
           {Npy("|O", "(0,)"), "Python objects"},
           {Npy("<U3", "(0,)"), "strings"},
           {Npy("<M8[D]", "(0,)"), "datetimes"},
           {Npy("<i3", "(0,)"), "unsupported dtype \"<i3\""},
           {Npy("", "(0,)"), "unsupported dtype \"\""},
           {Framed("{'descr': [('x', '<f8')]}"), "structured"},
           {Npy("<f8", "(1, 2, 3)", six_doubles_), "3 dimensions"},
           {Npy("<f8", "(4294967296, 4294967296)"), "past the limit"},
           {Npy("<f8", "(0, 9223372036854775807)"), "past the limit"},
           {Npy("<f8", "(18446744073709551616,)"), "expected a size"},
           {Npy("<f8", "(-1,)"), "expected a size"},
           {Npy("<f8", "(2.0, 3)"), "expected ',' or ')'"},
           {Npy("<f8", "6"), "expected a tuple"},
           {Framed(""), "expected '{' at its end"},
           {Framed("{'descr"), "expected a string that ends"},
           {Framed("{'fortran_order': 1}"), "expected True or False"},
           {Framed("{'descr': '<f8', 'shape': (0,)}"), "missing key \"fortran_order\""},
           {Framed("{'shape': (), 'shape': ()}"), "repeated key \"shape\""},
           {Framed("{'units': 'm'}"), "unknown key \"units\""},
           {Framed(Dictionary("<f8", "(0,)") + "x"), "expected only padding"},
           {matrix_file_ + "\n", "extra bytes after the 2x3 cells (1 of them)"},
           {matrix_file_ + matrix_file_, "second array"},
       }) {
    EXPECT_TRUE(Fails(Read(file), kInvalidArgument, cause));
  }
}

TEST_F(NpyTest, AFileCutAnywhereIsTruncated) {
  const std::string file = Framed(Dictionary("<f8", "(2, 3)"), six_doubles_, 2);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_TRUE(Fails(Read(file.substr(0, size)), kDataLoss, "truncated")) << size;
  }
}

TEST_F(NpyTest, AHugeShapeIsRefusedBeforeItIsAllocated) {
  const std::string header = Npy("|u1", "(1048576, 1048576)");
  EXPECT_TRUE(Fails(Read(header), kDataLoss, "need 1099511627776 bytes, found 0"));
  fs::resize_file(path_, header.size() + (size_t{1} << 40));  // Sparse: it takes no space.
  EXPECT_TRUE(Fails(ReadNpy(path_), kResourceExhausted, "needs 8796093022208 bytes of memory"));
}

TEST_F(NpyTest, TextFromTheFileIsEscapedAndBounded) {
  EXPECT_TRUE(Fails(Read(Npy("\x1b[2J\xff" + std::string(5000, 'x'), "()")), kInvalidArgument,
                    R"("\x1b[2J\xff)" + std::string(27, 'x') + "\"... "));
}

TEST_F(NpyTest, AMissingFileOrFolderIsNotFound) {
  EXPECT_TRUE(Fails(ReadNpy(path_), kNotFound, "m.npy: cannot open"));
  EXPECT_TRUE(Fails(WriteNpy(folder_ / "no/m.npy", matrix_), kNotFound, "m.npy: cannot create"));
}

TEST_F(NpyTest, DirectoriesAndPipesAreRefusedAndLeftAlone) {
  EXPECT_TRUE(Fails(ReadNpy(folder_), kInvalidArgument, "is a directory"));
  EXPECT_TRUE(Fails(WriteNpy(folder_, matrix_), kInvalidArgument, "is a directory"));
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  EXPECT_TRUE(Fails(ReadNpy(path_), kInvalidArgument, "not a regular file"));
  EXPECT_TRUE(Fails(WriteNpy(path_, matrix_), kInvalidArgument, "not a regular file"));
  EXPECT_TRUE(fs::is_fifo(path_));
}

TEST_F(NpyTest, WritesTheBytesThatTheFormatPrescribes) {
  for (const auto& [matrix, file] : std::vector<std::pair<HostMatrix, std::string>>{
           {matrix_, matrix_file_},
           {HostMatrix::Dense<float>(2, 1, {1, 2}), Npy("<f4", "(2, 1)", Little<float>({1, 2}))},
           {HostMatrix::Dense<int64_t>(1, 1, {-5}), Npy("<i8", "(1, 1)", Little<int64_t>({-5}))},
           {HostMatrix(), Npy("<f8", "(0, 0)")},
       }) {
    ASSERT_OK(WriteNpy(path_, matrix));
    EXPECT_EQ(Contents(path_), file);
    EXPECT_EQ(FileCount(), 1);
  }
}

TEST_F(NpyTest, AMatrixThatCarriesAnErrorIsNotWritten) {
  Save("old");
  EXPECT_TRUE(Fails(WriteNpy(path_, HostMatrix::Dense(2, 2, {1})), kInvalidArgument,
                    "m.npy: HostMatrix: 2x2 double needs 4 values"));
  EXPECT_EQ(Contents(path_), "old");
}

TEST_F(NpyTest, ASparseMatrixIsNotWritten) {
  Save("old");
  EXPECT_TRUE(Fails(WriteNpy(path_, HostMatrix::Triplets<double>(2, 2, {0}, {1}, {5})),
                    kInvalidArgument, "m.npy: the matrix is sparse"));
  EXPECT_EQ(Contents(path_), "old");
}

TEST_F(NpyTest, RunningOutOfSpaceKeepsTheOldFileAndLeavesNoOther) {
  Save("old");
  // A limit on file sizes stops the write among the cells, as a full disk would.
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight = {.rlim_cur = 150, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status status = WriteNpy(path_, matrix_);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(Fails(status, kOutOfRange, "m.npy: cannot write"));
  EXPECT_EQ(Contents(path_), "old");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(NpyTest, ANewFileObeysTheUmaskAndAnOldOneKeepsItsPermissions) {
  const mode_t usual = umask(027);
  EXPECT_OK(WriteNpy(path_, matrix_));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms{0640});
  fs::permissions(path_, fs::perms{0604});
  EXPECT_OK(WriteNpy(path_, matrix_));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms{0604});
  umask(usual);
}

TEST_F(NpyTest, AReadOnlyFileIsNotReplaced) {
  if (geteuid() == 0) GTEST_SKIP() << "root may write any file";
  Save("old");
  fs::permissions(path_, fs::perms::owner_read);
  EXPECT_TRUE(Fails(WriteNpy(path_, matrix_), kPermissionDenied, "cannot write"));
  EXPECT_EQ(Contents(path_), "old");
}

TEST_F(NpyTest, WritesThroughASymbolicLink) {
  const fs::path link = folder_ / "latest.npy";
  fs::create_symlink("m.npy", link);
  ASSERT_OK(WriteNpy(link, HostMatrix()));  // The link dangles at first.
  ASSERT_OK(WriteNpy(link, matrix_));
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(Contents(path_), matrix_file_);
}

TEST_F(NpyTest, RacingWritersAndReadersSeeOnlyWholeFiles) {
  const auto write_and_read = [&](int64_t size) {
    for (int round = 0; round < 10; ++round) {
      const std::vector<int64_t> cells(size, size);
      ASSERT_OK(WriteNpy(path_, HostMatrix::Dense(size, 1, cells)));
      const absl::StatusOr<HostMatrix> seen = ReadNpy(path_);
      ASSERT_OK(seen);
      EXPECT_TRUE(Holds(seen, seen->rows(), 1, std::vector<int64_t>(seen->rows(), seen->rows())));
    }
  };
  std::thread other(write_and_read, 1000);
  write_and_read(3000);
  other.join();
  EXPECT_EQ(FileCount(), 1);
}

}  // namespace
}  // namespace weir
