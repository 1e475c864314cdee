#include "io/errors.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/host_memory.h"
#include "base/shape.h"
#include "base/status.h"

namespace weir {

std::string Quote(std::string_view text, size_t most_bytes) {
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, most_bytes)),
                      text.size() > most_bytes ? "\"..." : "\"");
}

absl::Status NameFile(const absl::Status& status, const std::filesystem::path& path) {
  return CatchExceptions([&] { return Annotate(status, path.native()); });
}

absl::Status CheckFitsInMemory(const Shape& shape, size_t bytes) {
  const size_t usable = UsableHostBytes();
  if (bytes <= usable) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(ToString(shape), " needs ", bytes,
                                                   " bytes of memory, and the host has ", usable));
}

}  // namespace weir
