#include "kernels/compiler/nvrtc.h"

#include <nvrtc.h>

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/trace.h"

namespace weir {
namespace {

// Weir keeps cubins itself, so NVRTC's own cache would only write to disk unasked. Hopper's
// warpgroup products need a target of their own.
std::vector<std::string> Options(int compute_capability) {
  return {absl::StrCat("--gpu-architecture=sm_", compute_capability,
                       compute_capability == 90 ? "a" : ""),
          "--std=c++20", "--fmad=false", "--device-as-default-execution-space", "--no-cache"};
}

absl::Status ToStatus(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("NVRTC: ", nvrtcGetErrorString(result)));
}

template <typename GetSize, typename Get>
absl::StatusOr<std::string> Fetch(nvrtcProgram program, GetSize get_size, Get get) {
  size_t size = 0;
  WEIR_RETURN_IF_ERROR(ToStatus(get_size(program, &size)));
  std::string bytes(size, '\0');
  WEIR_RETURN_IF_ERROR(ToStatus(get(program, bytes.data())));
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> CompileCubin(const std::string& source, int compute_capability) {
  const TraceRange range("Compile");
  nvrtcProgram program = nullptr;
  WEIR_RETURN_IF_ERROR(
      ToStatus(nvrtcCreateProgram(&program, source.c_str(), "weir.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { nvrtcDestroyProgram(&program); };
  const std::vector<std::string> options = Options(compute_capability);
  std::vector<const char*> pointers;
  pointers.reserve(options.size());
  for (const std::string& option : options) pointers.push_back(option.c_str());
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());
  if (result == NVRTC_SUCCESS) return Fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
  WEIR_ASSIGN_OR_RETURN(const std::string log,
                        Fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  return absl::Status(
      result == NVRTC_ERROR_COMPILATION ? absl::StatusCode::kInvalidArgument
                                        : absl::StatusCode::kInternal,
      absl::StrCat(nvrtcGetErrorString(result), ":\n", log.substr(0, log.find('\0'))));
}

std::string CompilerIdentity(int compute_capability) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  return absl::StrCat("NVRTC ", major, ".", minor, " ",
                      absl::StrJoin(Options(compute_capability), " "));
}

void WarmUpCompiler(int compute_capability) {
  [[maybe_unused]] static const bool is_warm =
      CompileCubin("__global__ void warm(float* x) { *x = exp(*x); }", compute_capability).ok();
}

}  // namespace weir
