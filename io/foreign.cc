#include "io/foreign.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weir {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view bytes;
  std::string_view description;
  size_t offset = 0;
  std::optional<FileFormat> format;  // If Weir reads it.
};

constexpr size_t kBytesExamined = 512;

constexpr std::string_view kZip =
    "a zip archive, such as an .npz or an .xlsx; unzip it and read a matrix's file from inside";
constexpr std::array<std::string_view, 3> kFormatNames = {"an .npy file", "a Matrix Market file",
                                                          "a safetensors file"};
constexpr std::string_view kUtf16 = "UTF-16 or UTF-32 text; save it as ASCII or UTF-8";
constexpr std::string_view kPickle = "a Python pickle; load it and save the array by itself";

constexpr auto kSignatures = std::to_array<Signature>({
    {"\x93NUMPY", "a NumPy .npy file; read it with ReadNpy", 0, FileFormat::kNpy},
    {"%%MatrixMarket", "a Matrix Market file; read it with ReadMatrixMarket", 0,
     FileFormat::kMatrixMarket},
    {"\x1f\x8b", "a gzip file; unpack it with gunzip, or with tar if it is a .tar.gz"},
    {"\x1f\x9d", "a compress (.Z) file; unpack it with gunzip"},
    {"BZh", "a bzip2 file; unpack it with bunzip2"},
    {"\3757zXZ", "an xz file; unpack it with unxz"},
    {"\x5d\0\0"sv, "an LZMA file; unpack it with unlzma"},
    {"LZIP", "an lzip file; unpack it with lzip -d"},
    {"\x28\xb5\x2f\xfd", "a Zstandard file; unpack it with unzstd"},
    {"\x04\x22\x4d\x18", "an LZ4 file; unpack it with unlz4"},
    {"PK\3\4", kZip},
    {"PK\5\6", kZip},
    {"7z\xbc\xaf", "a 7z archive; extract the matrix's file"},
    {"Rar!", "a RAR archive; extract the matrix's file"},
    {"ustar", "a tar archive; extract the matrix's file", 257},
    {"MATLAB ", "a MATLAB .mat file; export the matrix"},
    {"\x89HDF", "an HDF5 file; export the matrix"},
    {"PAR1", "a Parquet file; export the matrix"},
    {"ARROW1", "an Arrow or Feather file; export the matrix"},
    {"{\"", "a safetensors file; read it with Safetensors::Open", 8, FileFormat::kSafetensors},
    {"GGUF", "a GGUF file; convert it to safetensors"},
    {"\x80\2", kPickle},
    {"\x80\3", kPickle},
    {"\x80\4", kPickle},
    {"\x80\5", kPickle},
    {"version https://git-lfs", "a Git LFS pointer; fetch its contents with git lfs pull"},
    {"\xff\xfe", kUtf16},
    {"\xfe\xff", kUtf16},
    {"\0\0\xfe\xff"sv, kUtf16},
    {"%\0%\0"sv, kUtf16},
    {"\0%\0%"sv, kUtf16},
});

}  // namespace

absl::Status CheckNotForeign(const InputFile& file, FileFormat own) {
  WEIR_ASSIGN_OR_RETURN(const std::string read, file.ReadAtMost(0, kBytesExamined));
  const std::string_view start = read;
  for (const auto& [bytes, description, offset, format] : kSignatures) {
    if (!start.substr(std::min(offset, start.size())).starts_with(bytes)) continue;
    if (format == own) return absl::OkStatus();
    if (own == FileFormat::kSafetensors && (description == kZip || description == kPickle)) {
      return absl::InvalidArgumentError(
          "is a zip archive or a pickle, as torch.save writes; save the tensors as safetensors");
    }
    return absl::InvalidArgumentError(absl::StrCat("is ", description));
  }
  // Text that was copied from a terminal has escape characters.
  const auto is_binary = [](char c) {
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c) && c != '\x1b';
  };
  if (std::ranges::none_of(start, is_binary)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("is a binary file of an unknown format, not ",
                                                 kFormatNames[static_cast<size_t>(own)]));
}

}  // namespace weir
