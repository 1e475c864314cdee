#include "kernels/compiler/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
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
std::vector<std::string> Options(CompilerTarget target) {
  return {absl::StrCat("--gpu-architecture=", target.is_ptx ? "compute_" : "sm_", target.capability,
                       target.capability == 90 && !target.is_ptx ? "a" : ""),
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

CompilerTarget CompilerTarget::For(int card, int newest) {
  int count = 0;
  nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);  // Ascending.
  nvrtcGetSupportedArchs(known.data());
  const auto above = std::ranges::upper_bound(known, std::min(card, newest));
  if (above == known.begin()) return {card};
  return {above[-1], above[-1] != card};
}

absl::StatusOr<std::string> CompileKernels(const std::string& source, CompilerTarget target) {
  const TraceRange range("Compile");
  nvrtcProgram program = nullptr;
  WEIR_RETURN_IF_ERROR(
      ToStatus(nvrtcCreateProgram(&program, source.c_str(), "weir.cu", 0, nullptr, nullptr)));
  const absl::Cleanup destroy = [&] { nvrtcDestroyProgram(&program); };
  const std::vector<std::string> options = Options(target);
  std::vector<const char*> pointers;
  pointers.reserve(options.size());
  for (const std::string& option : options) pointers.push_back(option.c_str());
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());
  if (result == NVRTC_SUCCESS) {
    return target.is_ptx ? Fetch(program, nvrtcGetPTXSize, nvrtcGetPTX)
                         : Fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
  }
  WEIR_ASSIGN_OR_RETURN(const std::string log,
                        Fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  return absl::Status(
      result == NVRTC_ERROR_COMPILATION ? absl::StatusCode::kInvalidArgument
                                        : absl::StatusCode::kInternal,
      absl::StrCat(nvrtcGetErrorString(result), ":\n", log.substr(0, log.find('\0'))));
}

std::string CompilerIdentity(CompilerTarget target) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  return absl::StrCat("NVRTC ", major, ".", minor, " ", absl::StrJoin(Options(target), " "));
}

void WarmUpCompiler(CompilerTarget target) {
  [[maybe_unused]] static const bool is_warm =
      CompileKernels("__global__ void warm(float* x) { *x = exp(*x); }", target).ok();
}

}  // namespace weir
