// Reading and writing safetensors. The files here are spelt out from the format's description.

#include "weir/safetensors.h"

#include <cmath>
#include <fstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "tests/io/scratch_file.h"

namespace weir {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;

std::string Bytes(std::string_view hex) {
  std::string bytes;
  EXPECT_TRUE(absl::HexStringToBytes(hex, &bytes));
  return bytes;
}

std::string Entry(std::string_view name, std::string_view type, std::string_view shape, int begin,
                  int end) {
  return absl::StrCat('"' + std::string(name), R"(":{"dtype":")", type, R"(","shape":)", shape,
                      R"(,"data_offsets":[)", begin, ",", end, "]}");
}

class SafetensorsTest : public ScratchFileTest {
 protected:
  absl::StatusOr<Safetensors> Open(std::string_view entries, std::string_view hex = "") const {
    Save(TensorFile(absl::StrCat("{", entries, "}"), Bytes(hex)));
    return Safetensors::Open(path_);
  }

  void SaveAs(const std::string& name, std::string_view bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  void SaveScalar(const std::string& file, const std::string& name, double value) const {
    ASSERT_OK(WriteSafetensors(
        folder_ / file, {{name, HostMatrix::Dense(1, 1, std::vector{value})}}, {{name, file}}));
  }
};

TEST_F(SafetensorsTest, ReadsEveryStoredType) {
  struct Case {
    const char* type;
    const char* hex;
    DType dtype;
    double value;
  };
  for (const auto& [type, hex, dtype, value] :
       std::vector<Case>{{"F64", "000000000000f8bf", DType::kDouble, -1.5},
                         {"F32", "0000c0bf", DType::kFloat, -1.5},
                         {"F16", "00be", DType::kFloat, -1.5},
                         {"BF16", "c0bf", DType::kFloat, -1.5},
                         {"BF16", "0100", DType::kFloat, std::ldexp(1, -133)},
                         {"I64", "feffffffffffffff", DType::kInt64, -2},
                         {"I32", "feffffff", DType::kInt64, -2},
                         {"I16", "feff", DType::kInt64, -2},
                         {"I8", "fe", DType::kInt64, -2},
                         {"U64", "0001000000000000", DType::kInt64, 256},
                         {"U32", "feffffff", DType::kInt64, 4294967294},
                         {"U16", "feff", DType::kInt64, 65534},
                         {"U8", "fe", DType::kInt64, 254},
                         {"BOOL", "01", DType::kInt64, 1}}) {
    SCOPED_TRACE(type);
    const int bytes = static_cast<int>(Bytes(hex).size());
    const Safetensors file = Open(Entry("x", type, "[]", 0, bytes), hex).value();
    for (const HostMatrix& cell : {file.Read("x").value(), file.Map("x").value()}) {
      EXPECT_EQ(cell.shape(), (Shape{1, 1, dtype}));
      EXPECT_EQ(cell.at(0, 0), value);
    }
    EXPECT_THAT(file.Map("x", DType::kDouble).value().values<double>(), ElementsAre(value));
  }
}

TEST_F(SafetensorsTest, SmallCellsAreReadAndWrittenAsTheyAreStored) {
  for (const auto& [type, hex, dtype, value] : {std::tuple("F16", "00be", DType::kHalf, -1.5),
                                                {"BF16", "c0bf", DType::kBFloat16, -1.5},
                                                {"I32", "feffffff", DType::kInt32, -2},
                                                {"U8", "fe", DType::kUint8, 254}}) {
    SCOPED_TRACE(type);
    const Safetensors file =
        Open(Entry("x", type, "[]", 0, static_cast<int>(SizeOf(dtype))), hex).value();
    const HostMatrix cell = file.Map("x", dtype).value();
    EXPECT_EQ(cell.dtype(), dtype);
    EXPECT_EQ(cell.at(0, 0), value);
    EXPECT_THAT(file.Read("x", DType::kHalf).value().values<Half>(), ElementsAre(value));

    ASSERT_OK(WriteSafetensors(folder_ / "copy", {{"x", cell}}));
    const Safetensors copy = Safetensors::Open(folder_ / "copy").value();
    EXPECT_EQ(copy.tensors()[0].stored_type, type);
    EXPECT_EQ(copy.Read("x")->at(0, 0), value);
  }
}

TEST_F(SafetensorsTest, TheFirstDimensionGivesTheRows) {
  const Safetensors file =
      Open(absl::StrCat(
               Entry("vector", "U8", "[2]", 6, 8), ",", Entry("cube", "U8", "[2,1,3]", 0, 6), ",",
               Entry("none", "F32", "[4,0,2]", 6, 6), R"(,"__metadata__":{"format":"pt"})"),
           "0102030405060708")
          .value();
  EXPECT_EQ(file.Read("cube")->shape(), (Shape{2, 3, DType::kInt64}));
  EXPECT_EQ(file.Read("cube")->at(1, 0), 4);
  EXPECT_EQ(file.Read("vector")->shape(), (Shape{2, 1, DType::kInt64}));
  EXPECT_EQ(file.Map("none")->shape(), (Shape{4, 0, DType::kFloat}));
  ASSERT_EQ(file.tensors().size(), 3);
  EXPECT_EQ(file.tensors()[0].name, "cube");
  EXPECT_THAT(file.tensors()[0].dims, ElementsAre(2, 1, 3));
  EXPECT_EQ(file.metadata(), (TensorMetadata{{"format", "pt"}}));
}

TEST_F(SafetensorsTest, ATensorThatCannotBeReadFailsAlone) {
  const Safetensors file =
      Open(absl::StrCat(
               Entry("tiny", "F8_E4M3", "[2]", 0, 2), ",", Entry("half", "F16", "[1]", 2, 4),
               R"(,"later":{"new":[{"a":1}],"dtype":"U8","shape":[],"data_offsets":[4,5]})"),
           "0000003e07")
          .value();
  EXPECT_TRUE(
      Fails(file.Read("tiny"), kInvalidArgument, R"(tensor "tiny": its cells are "F8_E4M3")"));
  EXPECT_TRUE(Fails(file.Read("half", DType::kInt64), kOutOfRange, "cell [0, 0] is 1.5"));
  EXPECT_TRUE(Fails(file.Map("absent"), kNotFound, path_.native() + R"(: has no tensor "absent")"));
  EXPECT_EQ(file.Read("later")->at(0, 0), 7);
}

TEST_F(SafetensorsTest, RefusesAHeaderThatDoesNotDescribeTheFile) {
  const std::string first = Entry("a", "U8", "[2]", 0, 2) + ",";
  for (const auto& [entries, fault] : std::vector<std::pair<std::string, const char*>>{
           {first + Entry("b", "U8", "[3]", 1, 4), "overlaps"},
           {first + Entry("b", "U8", "[1]", 3, 4), "follows a gap"},
           {first + Entry("a", "U8", "[2]", 2, 4), "listed twice"},
           {first + Entry("b", "U8", "[1]", 2, 3), "extra bytes"},
           {Entry("a", "F32", "[2]", 0, 4), "do not suit its shape"},
           {Entry("a", "U8", "[4611686018427387905,4]", 0, 4), "do not suit its shape"},
           {Entry("a", "U8", "[4]", 4, 0), "ends before"},
           {Entry("a", "U8", "[-4]", 0, 4), "not negative"},
           {Entry("a", "U8", "[4.0]", 0, 4), "not negative"},
           {Entry("a", "U8", "[[4]]", 0, 4), "not negative"},
           {Entry("a", "U8", R"({"n":4})", 0, 4), "not negative"},
           {Entry("a", "U8", R"([4],"shape":[4])", 0, 4), "must have one shape"},
           {R"("a":{"dtype":"U8","shape":[4]})", "lacks"},
           {R"("a":[])", "not an object"},
           {R"("__metadata__":{"epoch":3})", "object of strings"},
           {"\"\xff\":{}", "malformed JSON"},
           {R"("a":{"x":)" + std::string(100000, '['), "nested too deeply"}}) {
    EXPECT_TRUE(Fails(Open(entries, "00000000"), kInvalidArgument, fault)) << entries.substr(0, 99);
  }
  EXPECT_TRUE(Fails(Open(Entry("a", "F32", "[500000000]", 0, 2000000000), "00"), kDataLoss,
                    "need 2000000000 bytes, found 1"));
}

TEST_F(SafetensorsTest, RefusesAHeaderWithTooManyEntries) {
  std::string items = R"("__metadata__":{"":"")";
  for (int i = 0; i < 1 << 18; ++i) absl::StrAppend(&items, ",\"", i, R"(":"")");
  EXPECT_TRUE(Fails(Open(items + "}"), kInvalidArgument, "more than 262144"));
}

TEST_F(SafetensorsTest, NamesWhatAFileIsInstead) {
  struct Case {
    std::string bytes;
    absl::StatusCode code;
    const char* fault;
  };
  for (const auto& [bytes, code, fault] : std::vector<Case>{
           {"", kDataLoss, "has 0 bytes"},
           {TensorFile(R"({"a":1})").substr(0, 11), kDataLoss, "inside the header"},
           {Bytes("ffffffffffffff7f7b22"), kInvalidArgument, "past the limit"},
           {Bytes("504b0304000008080000"), kInvalidArgument, "torch.save"},
           {"version https://git-lfs.github.com/spec/v1\n", kInvalidArgument, "git lfs pull"},
           {"<!doctype html>", kInvalidArgument, "not a safetensors file"}}) {
    Save(bytes);
    EXPECT_TRUE(Fails(Safetensors::Open(path_), code, fault));
  }
}

TEST_F(SafetensorsTest, WritesTheFormatWithEveryTensorAligned) {
  ASSERT_OK(WriteSafetensors(
      path_,
      {{"a\"\n", HostMatrix::Dense(1, 1, std::vector{1.5F}), std::vector<int64_t>{}},
       {"b", HostMatrix::Dense(2, 1, std::vector<int64_t>{1, -2}), std::vector<int64_t>{1, 2, 1}}},
      {{"k", "v"}}));
  std::string header =
      R"({"__metadata__":{"k":"v"},"a\"\n":{"data_offsets":[16,20],"dtype":"F32","shape":[]},)"
      R"("b":{"data_offsets":[0,16],"dtype":"I64","shape":[1,2,1]}})";
  header.append(-header.size() % 8, ' ');
  EXPECT_EQ(Contents(), TensorFile(header, Bytes("0100000000000000feffffffffffffff0000c03f")));
  EXPECT_EQ(Safetensors::Open(path_)->Read("a\"\n")->at(0, 0), 1.5);
  ASSERT_OK(WriteSafetensors(path_, {}));
  EXPECT_TRUE(Safetensors::Open(path_).value().tensors().empty());
}

TEST_F(SafetensorsTest, AWriteThatIsRefusedLeavesTheOldFile) {
  Save("old");
  const HostMatrix two = HostMatrix::Dense(1, 2, std::vector{1.0, 2.0});
  const auto is_refused = [&](const std::vector<NamedTensor>& tensors, const char* fault) {
    return Fails(WriteSafetensors(path_, tensors), kInvalidArgument, fault);
  };
  EXPECT_TRUE(is_refused({{"a", two}, {"a", two}}, "given twice"));
  EXPECT_TRUE(is_refused({{"a", two, std::vector<int64_t>{-1, -2}}}, "do not suit 1x2"));
  EXPECT_TRUE(is_refused({{"\xff", two}}, "not UTF-8"));
  EXPECT_TRUE(is_refused({{"__metadata__", two}}, "reserved"));
  EXPECT_TRUE(
      is_refused({{"a", HostMatrix::Csr(1, 1, {0, 0}, {}, std::vector<float>())}}, "sparse"));
  EXPECT_EQ(Contents(), "old");
}

TEST_F(SafetensorsTest, AMappedTensorLiesInTheFileAndOutlivesItsReplacement) {
  const std::vector<double> cells(3000, 2.5);
  ASSERT_OK(WriteSafetensors(
      path_, {{"a", HostMatrix::Dense(3000, 1, cells)}, {"b", HostMatrix::Dense(1, 3000, cells)}}));
  const HostMatrix mapped = Safetensors::Open(path_)->Map("b").value();
  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}),
              testing::HasSubstr(folder_.filename().native()));
  SaveScalar("matrix", "b", 7);
  EXPECT_THAT(mapped.values<double>(), testing::ElementsAreArray(cells));

  const Safetensors file = Safetensors::Open(path_).value();
  std::filesystem::resize_file(path_, 8);
  EXPECT_TRUE(Fails(file.Map("b"), kDataLoss, "truncated"));
  EXPECT_TRUE(Fails(file.Read("b"), kDataLoss, "truncated"));
}

TEST_F(SafetensorsTest, OpensAShardedCheckpointByItsFolderOrItsIndex) {
  EXPECT_TRUE(Fails(Safetensors::Open(folder_), kInvalidArgument, "no .safetensors file"));
  SaveScalar("1.safetensors", "z", 1);
  EXPECT_EQ(Safetensors::Open(folder_)->Read("z")->at(0, 0), 1);
  SaveScalar("2.safetensors", "a", 2);
  EXPECT_TRUE(Fails(Safetensors::Open(folder_), kInvalidArgument, "has 2 checkpoints"));

  const std::string index = "net.safetensors.index.json";
  SaveAs(index,
         "\xef\xbb\xbf{\"metadata\": {\"total_size\": 16},\r\n"
         R"("weight_map": {"z": "1.safetensors", "a": "2.safetensors"}})");
  for (const std::filesystem::path& path : {folder_, folder_ / index}) {
    const Safetensors checkpoint = Safetensors::Open(path).value();
    ASSERT_EQ(checkpoint.tensors().size(), 2);
    EXPECT_EQ(checkpoint.tensors()[0].name, "a");
    EXPECT_EQ(checkpoint.Map("a")->at(0, 0), 2);
    EXPECT_EQ(checkpoint.Read("z")->at(0, 0), 1);
    EXPECT_EQ(checkpoint.metadata().size(), 2);
  }
}

TEST_F(SafetensorsTest, RefusesAnIndexThatIsWrongOrLeadsOutOfItsFolder) {
  SaveScalar("1.safetensors", "a", 1);
  const auto open = [&](std::string_view map) {
    SaveAs("index.json", absl::StrCat(R"({"weight_map":)", map, "}"));
    return Safetensors::Open(folder_ / "index.json");
  };
  const std::string own = folder_ / "1.safetensors";
  const std::string roundabout = "../" / folder_.filename() / "1.safetensors";
  for (const std::string& shard : {own, roundabout})
    EXPECT_TRUE(Fails(open(R"({"a":")" + shard + "\"}"), kInvalidArgument, "inside the index's"));
  EXPECT_TRUE(Fails(open(R"({"b":"1.safetensors"})"), kDataLoss, R"(1.safetensors: lacks "b")"));
  EXPECT_TRUE(Fails(open(R"({"a":"2.safetensors"})"), kNotFound, "2.safetensors: cannot open"));
  EXPECT_TRUE(Fails(open(R"({"a":"1.safetensors","a":"2"})"), kInvalidArgument, "listed twice"));
  EXPECT_TRUE(Fails(open("[]"), kInvalidArgument, "no weight_map"));
}

}  // namespace
}  // namespace weir
