#include "weir/matrix_market.h"

#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>
#include <locale>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "tests/io/scratch_file.h"
#include "tests/support/matchers.h"

namespace weir {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;
using Cases = std::vector<std::pair<std::string, std::string_view>>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::string Mtx(std::string_view kind, std::string_view body) {
  return absl::StrCat("%%MatrixMarket matrix ", kind, "\n", body);
}

std::string General(std::string_view body) { return Mtx("coordinate real general", body); }
std::string Symmetric(std::string_view body) { return Mtx("coordinate real symmetric", body); }
std::string Skew(std::string_view body) { return Mtx("coordinate real skew-symmetric", body); }
std::string Array(std::string_view body) { return Mtx("array real general", body); }
std::string Real(std::string_view word) { return Array(absl::StrCat("1 1\n", word)); }
std::string Integer(std::string_view word) {
  return Mtx("array integer general", absl::StrCat("1 1\n", word));
}

// Stores the cells that are not zero.
HostMatrix Sparse(int64_t rows, int64_t cols, const std::vector<double>& cells) {
  std::vector<int64_t> entry_rows;
  std::vector<int64_t> columns;
  std::vector<double> values;
  for (int64_t i = 0; i < rows * cols; ++i) {
    if (cells[i] == 0) continue;
    entry_rows.push_back(i / cols);
    columns.push_back(i % cols);
    values.push_back(cells[i]);
  }
  return HostMatrix::Triplets(rows, cols, entry_rows, columns, values);
}

template <CellType T>
HostMatrix Scalar(T value) {
  return HostMatrix::Dense<T>(1, 1, {value});
}

// Compares bits, so that signs of zero and NaNs count.
testing::AssertionResult Is(const absl::StatusOr<HostMatrix>& got, const HostMatrix& wanted) {
  if (!got.ok()) return testing::AssertionFailure() << got.status();
  const size_t bytes = wanted.shape().bytes();
  if (got->status().ok() && wanted.status().ok() && got->shape() == wanted.shape() &&
      (bytes == 0 || std::memcmp(got->cells().get(), wanted.cells().get(), bytes) == 0)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got " << *got << "\nwanted " << wanted;
}

class MatrixMarketTest : public ScratchFileTest {
 protected:
  absl::StatusOr<HostMatrix> Read(std::string_view text, DType dtype = DType::kDouble) const {
    Save(text);
    absl::StatusOr<HostMatrix> matrix = ReadMatrixMarket(path_, {.dtype = dtype});
    EXPECT_TRUE(matrix.ok() || matrix.status().message().starts_with(path_.string() + ": "));
    return matrix;
  }

  void ExpectRefused(absl::StatusCode code, const Cases& cases) const {
    for (const auto& [file, cause] : cases) EXPECT_TRUE(Fails(Read(file), code, cause));
  }

  void ExpectRoundTrip(const HostMatrix& matrix) const {
    ASSERT_OK(WriteMatrixMarket(path_, matrix));
    EXPECT_TRUE(Is(ReadMatrixMarket(path_, {.dtype = matrix.dtype()}), matrix));
  }

  template <typename T, typename Bits>
  void ExpectEveryBitSurvives() const {
    using Limits = std::numeric_limits<T>;
    std::vector<T> values;
    for (T value : {T{0}, Limits::denorm_min(), Limits::min(), Limits::max(), Limits::infinity(),
                    Limits::quiet_NaN()}) {
      values.insert(values.end(), {value, -value});
    }
    std::mt19937_64 random(1);
    while (values.size() < 10000) {
      const T value = std::bit_cast<T>(static_cast<Bits>(random()));
      if (!std::isnan(value)) values.push_back(value);
    }
    ExpectRoundTrip(HostMatrix::Dense(250, 40, values));
    std::vector<int64_t> rows;
    std::vector<int64_t> columns;
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      rows.push_back(i % 97 * 2);
      columns.push_back(i << 20);
    }
    ExpectRoundTrip(HostMatrix::Triplets(200, int64_t{1} << 40, rows, columns, values));
  }
};

TEST_F(MatrixMarketTest, CoordinatesAreSortedAndRepeatsAddUp) {
  EXPECT_TRUE(Is(Read(General("2 3 4\n2 3 4\n1 2 1.5\n2 1 -2\n1 2 1\n")),
                 Sparse(2, 3, {0, 2.5, 0, -2, 0, 4})));
}

TEST_F(MatrixMarketTest, AListedZeroIsStored) {
  const HostMatrix zero = HostMatrix::Triplets<double>(2, 2, {1}, {1}, {0});
  EXPECT_TRUE(Is(Read(General("2 2 1\n2 2 0\n")), zero));
  EXPECT_TRUE(Is(Read(Skew("2 2 1\n2 2 0\n")), zero));
}

TEST_F(MatrixMarketTest, ReadsOtherToolsWordsForItsFields) {
  for (const std::string field : {"double", "float", "Single"})
    EXPECT_TRUE(Is(Read(Mtx("array " + field + " general", "1 1\n0.1")), Scalar(0.1)));
  const std::string kind = "coordinate unsigned-integer general";
  EXPECT_TRUE(Is(Read(Mtx(kind, "1 2 1\n1 2 9223372036854775808")), Sparse(1, 2, {0, 0x1p63})));
  EXPECT_TRUE(
      Fails(Read(Mtx(kind, "1 2 1\n1 2 18446744073709551615")), kOutOfRange, "cannot hold"));
}

TEST_F(MatrixMarketTest, ReadsIntegersAndPatterns) {
  EXPECT_TRUE(Is(Read(Mtx("coordinate integer general", "1 3 2\n1 1 -7\n1 3 +8")),
                 Sparse(1, 3, {-7, 0, 8})));
  EXPECT_TRUE(
      Is(Read(Mtx("coordinate pattern general", "2 2 2\n1 2\n2 2")), Sparse(2, 2, {0, 1, 0, 1})));
  EXPECT_TRUE(
      Is(Read(Mtx("coordinate pattern symmetric", "2 2 2\n2 1\n2 2")), Sparse(2, 2, {0, 1, 1, 1})));
}

TEST_F(MatrixMarketTest, AnEntryInEitherTriangleIsMirrored) {
  for (std::string_view body : {"3 3 4\n1 1 9\n2 1 1\n3 2 5\n2 1 1\n",
                                "3 3 3\n1 1 9\n1 2 2\n2 3 5\n", "3 3 3\n1 1 9\n1 2 2\n3 2 5\n"}) {
    EXPECT_TRUE(Is(Read(Symmetric(body)), Sparse(3, 3, {9, 2, 0, 2, 0, 5, 0, 5, 0})));
  }
  EXPECT_TRUE(Is(Read(Skew("3 3 2\n2 1 2\n2 3 5\n")), Sparse(3, 3, {0, -2, 0, 2, 0, 5, 0, -5, 0})));
}

TEST_F(MatrixMarketTest, AnArrayListsItsColumnsInOrder) {
  EXPECT_TRUE(
      Is(Read(Array("2 3\n1\n2\n3\n4\n5\n6")), HostMatrix::Dense(2, 3, {1, 3, 5, 2, 4, 6})));
  EXPECT_TRUE(Is(Read(Mtx("array integer symmetric", "3 3\n1\n2\n3\n4\n5\n6\n")),
                 HostMatrix::Dense(3, 3, {1, 2, 3, 2, 4, 5, 3, 5, 6})));
  EXPECT_TRUE(Is(Read(Mtx("array real skew-symmetric", "4 4\n1\n2\n3\n4\n0\n6\n")),
                 HostMatrix::Dense(4, 4, {0, -1, -2, -3, 1, 0, -4, 0, 2, 4, 0, -6, 3, 0, 6, 0})));
  EXPECT_TRUE(Is(Read(Mtx("array real skew-symmetric", "1 1\n")), Scalar(0.0)));
}

TEST_F(MatrixMarketTest, ReadsFilesAsPeopleSaveThem) {
  const std::string plain = General("2 2 2\n1 2 1.5\n2 1 -3\n");
  for (const std::string& file : std::vector<std::string>{
           absl::StrReplaceAll(plain, {{"\n", "\r\n"}}),
           absl::StrReplaceAll(plain, {{"\n", "\r"}}),
           absl::StrReplaceAll(plain, {{" ", "\t"}}),
           "\n  " + absl::StrReplaceAll(plain, {{" ", "   "}, {"\n", " \t\n  "}}),
           absl::StrReplaceAll(plain, {{"\n", "\n\n% caf\xe9\n %\n"}}),
           absl::AsciiStrToUpper(plain),
           "\xef\xbb\xbf" + plain,
           plain.substr(0, plain.size() - 1),
           plain.substr(1),
           plain + "%" + std::string(200000, 'x'),
           General("+2 02 2\n+1 002 +1.5\n2 1 -3\n"),
       }) {
    EXPECT_TRUE(Is(Read(file), Sparse(2, 2, {0, 1.5, -3, 0}))) << file.substr(0, 200);
  }
}

TEST_F(MatrixMarketTest, ReadsEverySpellingOfANumber) {
  for (const auto& [word, value] : std::vector<std::pair<std::string_view, double>>{
           {"0.3333333333333333333333333333333333333333", 1.0 / 3},
           {"9007199254740993.000000000000000000000001", 9007199254740994.0},
           {"-.5", -0.5},
           {"+5.", 5},
           {"1E3", 1000},
           {"1.5D+02", 150},
           {"+25d-2", 0.25},
           {"-0", -0.0},
           {"inf", kInfinity},
           {"+Inf", kInfinity},
           {"-INFINITY", -kInfinity},
           {"NaN", kNan},
           {"5e-324", 0x1p-1074},
           {"-1e-999", -0.0},
           {"-1D999", -kInfinity},
       }) {
    EXPECT_TRUE(Is(Read(Real(word)), Scalar(value))) << word;
  }
}

TEST_F(MatrixMarketTest, AFloatIsRoundedOnce) {
  // As a double this is halfway between two floats, and would then round down.
  EXPECT_TRUE(Is(Read(Real("16777217.0000000001"), DType::kFloat), Scalar(16777218.0F)));
  EXPECT_TRUE(Is(Read(Real("1e39"), DType::kFloat), Scalar<float>(kInfinity)));
  EXPECT_TRUE(Is(Read(Real("1e-60"), DType::kFloat), Scalar(0.0F)));
}

TEST_F(MatrixMarketTest, AnIntegerIsExactOrRefused) {
  EXPECT_TRUE(Is(Read(Integer("-0016777218"), DType::kFloat), Scalar(-16777218.0F)));
  EXPECT_TRUE(Is(Read(Integer("1361129467683753853853498429727072845824")), Scalar(0x1p130)));
  EXPECT_TRUE(Fails(Read(Integer("16777217"), DType::kFloat), kOutOfRange,
                    "line 3: the value is \"16777217\", which float cannot hold"));
  ExpectRefused(kOutOfRange, {{Integer("-9007199254740993"), "double cannot hold"},
                              {Integer(std::string(400, '9')), "double cannot hold"}});
}

TEST_F(MatrixMarketTest, TheLocaleChangesNothing) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale usual = std::locale::global({std::locale::classic(), new DecimalComma});
  ExpectRoundTrip(Scalar(1234.5));
  std::locale::global(usual);
  EXPECT_EQ(Contents(), Real("1234.5\n"));
}

TEST_F(MatrixMarketTest, SaysWhyAHeaderIsRefused) {
  ExpectRefused(
      kInvalidArgument,
      {
          {"2 2 0\n", "line 1: not a Matrix Market file"},
          {"%%MatrixMarket vector array real general\n", "line 1: expected matrix"},
          {Mtx("coordinate complex general", ""), "line 1: \"complex\" matrices are unsupported"},
          {Mtx("array real Hermitian", ""), "line 1: \"Hermitian\" matrices are unsupported"},
          {Mtx("sparse real general", ""), "line 1: expected coordinate or array"},
          {Mtx("array real", ""), "line 1: expected general or symmetric or skew-symmetric"},
          {Mtx("array real general symmetric", ""), "line 1: unexpected \"symmetric\""},
          {Mtx("array pattern general", ""), "line 1: a pattern has no values"},
          {Mtx("coordinate pattern skew-symmetric", ""), "line 1: a pattern has no values"},
          {General("%\n2 2\n"), "line 3: expected the number of entries"},
          {General("-2 2 0\n"), "line 2: expected the number of rows"},
          {General("2 99999999999999999999 0\n"), "line 2: expected the number of columns"},
          {General("2 2 9223372036854775807\n"), "past the limit"},
          {Array("4294967296 4294967296\n"), "past the limit"},
          {Array("1 1 1\n1\n"), "line 2: unexpected \"1\" after an array's two sizes"},
          {Symmetric("2 3 0\n"), "line 2: a symmetric or skew-symmetric matrix must be square"},
          {General(std::string(2 << 20, '%')), "line 2: the line is longer than 1 MiB"},
      });
}

TEST_F(MatrixMarketTest, SaysWhyAnEntryIsRefused) {
  ExpectRefused(kInvalidArgument,
                {
                    {General("2 3 1\n0 1 5\n"), "line 3: expected a row from 1 to 2, found \"0\""},
                    {General("2 3 1\n3 1 5\n"), "line 3: expected a row from 1 to 2"},
                    {General("2 3 1\n1 4 5\n"), "line 3: expected a column from 1 to 3"},
                    {General("2 3 1\n1 1.5 5\n"), "line 3: expected a column"},
                    {General("2 3 1\n1    1\n"), "line 3: the entry has no value"},
                    {General("2 3 1\n1 1 5 0\n"), "line 3: unexpected \"0\" after the value"},
                    {General("2 3 1\n1 1 5\n\n2 2 6\n"), "line 5: the header declares 1 entries"},
                    {Mtx("coordinate pattern general", "1 1 1\n1 1 5"), "line 3: unexpected \"5\""},
                    {Mtx("array real symmetric", "2 2\n1\n2\n2\n3\n"),
                     "line 6: the header declares 3 entries"},
                    {Array("2 2\n1 2\n3 4\n"), "line 3: unexpected \"2\""},
                    {General("2 3 1\n1\u00a01 5\n"), "replace its no-break space"},
                    {Integer("1.5"), "line 3: expected an integer"},
                    {Integer("-"), "line 3: expected an integer"},
                });
  for (std::string_view word : {"1.5x", "1e", "1d", "+-1", "++1", "+", "0x10", "1.2.3", "1e999x"}) {
    EXPECT_TRUE(Fails(Read(Real(word)), kInvalidArgument, "line 3: expected a number")) << word;
  }
}

TEST_F(MatrixMarketTest, RefusesToGuess) {
  ExpectRefused(
      kInvalidArgument,
      {
          {Real("1,5"), "line 3: expected a number, found \"1,5\"; write decimals with a point"},
          {Symmetric("3 3 3\n2 1 5\n%\n3 3 1\n1 2 5\n"), "line 6: (1, 2) mirrors (2, 1) on line 3"},
          {Skew("3 3 2\n1 3 5\n3 1 -5\n"), "line 4: (3, 1) mirrors (1, 3) on line 3"},
          {Skew("2 2 1\n2 2 1\n"), "line 3: (2, 2) is not zero"},
          {Skew("2 2 1\n1 1 nan\n"), "line 3: (1, 1) is not zero"},
      });
}

TEST_F(MatrixMarketTest, TooFewEntriesAreDataLoss) {
  ExpectRefused(
      kDataLoss,
      {
          {"", "the file is empty"},
          {General("% sizes\n"), "line 2: truncated: the file ends before the sizes"},
          {General("2 2 2\n1 1 0.123456789\n"), "line 3: truncated: the file ends after 1 of 2"},
          {Array("2 1\n0.125\n"), "line 3: truncated: the file ends after 1 of 2"},
      });
}

TEST_F(MatrixMarketTest, LinesAreCountedWhereverAChunkEnds) {
  for (std::string_view shift : {"", " ", "  "}) {
    std::string file = Array(absl::StrCat(shift, "30001 1\r\n"));
    for (int i = 0; i < 30000; ++i) file += "1\r\n";
    EXPECT_TRUE(Fails(Read(file + "x"), kInvalidArgument, "line 30003: "));
  }
}

TEST_F(MatrixMarketTest, AHugeShapeIsRefusedBeforeItIsAllocated) {
  ExpectRefused(kResourceExhausted,
                {{General("100000000000000 1 0\n"), "line 2: 100000000000000x1"}});
  for (const std::string& header : {General("9 9 100000000000\n"), Array("500000 1000000\n")}) {
    EXPECT_TRUE(Fails(Read(header), kDataLoss, "entries need at least"));
    fs::resize_file(path_, size_t{1} << 40);  // Sparse: it takes no space.
    EXPECT_TRUE(Fails(ReadMatrixMarket(path_), kResourceExhausted, "bytes of memory"));
  }
}

TEST_F(MatrixMarketTest, RefusesABadPathOrType) {
  EXPECT_TRUE(Fails(ReadMatrixMarket(path_), kNotFound, "matrix: cannot open"));
  EXPECT_TRUE(Fails(ReadMatrixMarket(folder_), kInvalidArgument, "is a directory"));
  EXPECT_TRUE(Fails(WriteMatrixMarket(folder_, {}), kInvalidArgument, "is a directory"));
  EXPECT_TRUE(Fails(Read(Integer("1"), DType::kInt64), kInvalidArgument, "float or double"));
}

TEST_F(MatrixMarketTest, WritesTheShortestDigits) {
  for (const auto& [matrix, file] : std::vector<std::pair<HostMatrix, std::string>>{
           {Sparse(3, 2, {0, 0.1, 0, 0, -2, 1e300}),
            General("3 2 3\n1 2 0.1\n3 1 -2\n3 2 1e+300\n")},
           {HostMatrix::Dense<float>(2, 2, {0.1F, 2, 3, 4}), Array("2 2\n0.1\n3\n2\n4\n")},
           {Scalar<int64_t>(INT64_MIN + 1), Integer("-9223372036854775807\n")},
       }) {
    ASSERT_OK(WriteMatrixMarket(path_, matrix));
    EXPECT_EQ(Contents(), file);
    EXPECT_EQ(FileCount(), 1);
  }
}

TEST_F(MatrixMarketTest, EveryBitSurvivesARoundTrip) {
  ExpectEveryBitSurvives<float, uint32_t>();
  ExpectEveryBitSurvives<double, uint64_t>();
}

TEST_F(MatrixMarketTest, AnEmptyMatrixKeepsItsShape) {
  ExpectRoundTrip(HostMatrix());
  ExpectRoundTrip(HostMatrix::Dense(0, int64_t{1} << 48, {}));
  ExpectRoundTrip(HostMatrix::Dense(int64_t{1} << 48, 0, {}));
  ExpectRoundTrip(Sparse(0, 0, {}));
  ExpectRoundTrip(Sparse(2, 1, {0, 0}));
}

TEST_F(MatrixMarketTest, AFailedWriteKeepsTheOldFileAndLeavesNoOther) {
  Save("old");
  EXPECT_TRUE(Fails(WriteMatrixMarket(path_, HostMatrix::Dense(2, 2, {1})), kInvalidArgument,
                    "matrix: HostMatrix: 2x2 double needs 4 values"));
  // A limit on file sizes stops the write among the entries, as a full disk would.
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight = {.rlim_cur = 100000, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const absl::Status status =
      WriteMatrixMarket(path_, HostMatrix::Dense(300, 300, std::vector(90000, 0.5)));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(Fails(status, kOutOfRange, "matrix: cannot write"));
  EXPECT_EQ(Contents(), "old");
  EXPECT_EQ(FileCount(), 1);
}

TEST_F(MatrixMarketTest, RealFilesGiveTheFiguresThatScipyDoes) {
  const char* const variable = std::getenv("WEIR_TEST_DATA");
  const fs::path data = variable == nullptr ? "" : variable;
  if (data.empty() || !fs::exists(data / "mtx")) GTEST_SKIP() << "$WEIR_TEST_DATA/mtx is absent";
  const auto expected = nlohmann::json::parse(std::ifstream(data / "expected.json"));
  int checked = 0;
  for (const auto& [name, answers] : expected.items()) {
    if (!name.starts_with("mtx/")) continue;
    SCOPED_TRACE(name);
    const absl::StatusOr<HostMatrix> matrix = ReadMatrixMarket(data / name);
    ASSERT_OK(matrix);
    std::vector<double> values(matrix->values<double>().begin(), matrix->values<double>().end());
    if (std::ssize(values) < matrix->shape().cells()) values.push_back(0);
    const auto figure = [&](const char* key) {
      return answers.at("describe").at(key).get<double>();
    };
    EXPECT_EQ(matrix->rows(), figure("rows"));
    EXPECT_EQ(matrix->cols(), figure("cols"));
    EXPECT_EQ(std::ssize(values) - std::ranges::count(values, 0.0), figure("nonzeros"));
    EXPECT_EQ(std::ranges::min(values), figure("min"));
    EXPECT_EQ(std::ranges::max(values), figure("max"));
    EXPECT_NEAR(std::reduce(values.begin(), values.end()), figure("sum"),
                1e-8 * std::abs(figure("sum")));
    ExpectRoundTrip(*matrix);
    ++checked;
  }
  EXPECT_GT(checked, 0);
  EXPECT_TRUE(Fails(ReadMatrixMarket(data / "mtx/young1c.mtx"), kInvalidArgument, "complex"));
}

}  // namespace
}  // namespace weir
