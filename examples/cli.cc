#include "examples/cli.h"

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/flags/usage_config.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "weir/matrix_market.h"
#include "weir/npy.h"

ABSL_FLAG(std::string, data, "", "A .npy or .mtx file. By default, seeded data is generated");
ABSL_FLAG(std::string, device, "auto", "auto, cpu or cuda");
ABSL_FLAG(uint64_t, device_memory, 0, "The device budget in bytes; 0 for 80% of what is free");
ABSL_FLAG(bool, reuse, true, "Share results between requests");
ABSL_FLAG(bool, rewrites, true, "Replace parts of a graph with cheaper equivalents");
ABSL_FLAG(std::string, trace, "", "Write a timeline to this file, for Perfetto");
ABSL_FLAG(bool, json, false, "Print one JSON object and nothing else");

namespace examples {
namespace {

absl::Status SaveTrace(weir::Runtime& runtime, const std::string& name) {
  const absl::StatusOr<std::string> trace = runtime.StopTrace().Get();
  if (!trace.ok()) return trace.status();
  std::ofstream file(UsersPath(name));
  return file << *trace << std::flush ? absl::OkStatus()
                                      : absl::ErrnoToStatus(errno, "cannot write " + name);
}

absl::StatusOr<weir::HostMatrix> ReadData(weir::HostMatrix (*sample)()) {
  const std::filesystem::path path = DataPath();
  if (path.empty()) return sample();
  if (absl::StrContainsIgnoreCase(path.filename().string(), ".mtx"))
    return weir::ReadMatrixMarket(path);
  return weir::ReadNpy(path, {.dtype = weir::DType::kDouble});
}

absl::StatusOr<std::unique_ptr<weir::Runtime>> CreateRuntime(weir::RuntimeOptions options) {
  const std::string device = absl::GetFlag(FLAGS_device);
  if (device != "auto" && device != "cpu" && device != "cuda") {
    return absl::InvalidArgumentError("--device must be auto, cpu or cuda, not " + device);
  }
  options.device = device == "auto"  ? weir::DeviceKind::kAuto
                   : device == "cpu" ? weir::DeviceKind::kCpu
                                     : weir::DeviceKind::kCuda;
  options.device_memory = absl::GetFlag(FLAGS_device_memory);
  options.reuse = absl::GetFlag(FLAGS_reuse);
  options.rewrites = absl::GetFlag(FLAGS_rewrites);
  return weir::Runtime::Create(options);
}

void PrintJson(const Report& report) {
  nlohmann::ordered_json object;
  for (const auto& [name, value] : report) {
    std::visit([&](const auto& figure) { object[name] = figure; }, value);
  }
  std::cout << object << "\n";
}

void PrintText(const weir::DeviceInfo& device, const Report& report) {
  absl::PrintF("%-18s %s%s\n", "device", device.name,
               device.note.empty() ? "" : absl::StrCat(" (", device.note, ")"));
  for (const auto& [name, value] : report) {
    absl::PrintF("%-18s", name);
    if (const auto* count = std::get_if<int64_t>(&value)) absl::PrintF(" %d", *count);
    if (const auto* number = std::get_if<double>(&value)) absl::PrintF(" %.10g", *number);
    if (const auto* counts = std::get_if<std::vector<int64_t>>(&value)) {
      for (int64_t count : *counts) absl::PrintF(" %d", count);
    }
    if (const auto* numbers = std::get_if<std::vector<double>>(&value)) {
      for (double number : *numbers) absl::PrintF(" %.10g", number);
    }
    if (const auto* rows = std::get_if<std::vector<std::vector<int64_t>>>(&value)) {
      for (const std::vector<int64_t>& row : *rows) absl::PrintF("\n  %s", absl::StrJoin(row, " "));
    }
    if (const auto* rows = std::get_if<std::vector<std::vector<double>>>(&value)) {
      for (const std::vector<double>& row : *rows) {
        absl::PrintF("\n ");
        for (double number : row) absl::PrintF(" %.6g", number);
      }
    }
    absl::PrintF("\n");
  }
}

int Fail(std::string_view message) {
  std::cerr << "error: " << message << "\n";
  return 1;
}

}  // namespace

int WithRuntime(int argc, char** argv, const std::string& usage, weir::RuntimeOptions options,
                const std::function<absl::Status(weir::Runtime&)>& body) {
  absl::SetProgramUsageMessage(usage);
  absl::SetFlagsUsageConfig(
      {.contains_help_flags = [](std::string_view file) { return file.starts_with("examples/"); }});
  if (const std::vector<char*> rest = absl::ParseCommandLine(argc, argv); rest.size() > 1) {
    return Fail(absl::StrCat("unexpected argument ", rest[1], "; a file is given as --data=FILE"));
  }
  const absl::StatusOr<std::unique_ptr<weir::Runtime>> runtime = CreateRuntime(std::move(options));
  const absl::Status status = runtime.ok() ? body(**runtime) : runtime.status();
  return status.ok() ? 0 : Fail(status.message());
}

int Main(int argc, char** argv, const std::string& usage,
         const std::function<absl::StatusOr<Report>(weir::Runtime&, const weir::Matrix&)>& body,
         weir::HostMatrix (*sample)()) {
  return WithRuntime(argc, argv, usage, {}, [&](weir::Runtime& runtime) {
    const absl::StatusOr<weir::HostMatrix> data = ReadData(sample);
    if (!data.ok()) return data.status();
    return TraceAndPrint(runtime, [&] { return body(runtime, weir::FromHost(*data)); });
  });
}

std::filesystem::path UsersPath(const std::filesystem::path& path) {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return folder != nullptr ? folder / path : path;
}

std::filesystem::path DataPath() {
  const std::string name = absl::GetFlag(FLAGS_data);
  return name.empty() ? std::filesystem::path() : UsersPath(name);
}

absl::Status TraceAndPrint(weir::Runtime& runtime,
                           const std::function<absl::StatusOr<Report>()>& body) {
  const std::string file = absl::GetFlag(FLAGS_trace);
  if (!file.empty()) runtime.StartTrace();
  const absl::StatusOr<Report> report = body();
  if (!report.ok()) return report.status();
  if (!file.empty()) {
    if (absl::Status saved = SaveTrace(runtime, file); !saved.ok()) return saved;
  }
  absl::GetFlag(FLAGS_json) ? PrintJson(*report) : PrintText(runtime.devices()[0], *report);
  return absl::OkStatus();
}

absl::StatusOr<weir::DType> FloatOrHalf(const std::string& name) {
  if (name == "float") return weir::DType::kFloat;
  if (name == "half") return weir::DType::kHalf;
  return absl::InvalidArgumentError("--dtype must be float or half, not " + name);
}

absl::StatusOr<Regression> SplitTarget(const weir::Matrix& data) {
  if (data.cols() < 2)
    return absl::InvalidArgumentError("the data needs a feature and a target column");
  const weir::Range rows = {0, data.rows()};
  return Regression{Slice(data, rows, {0, data.cols() - 1}),
                    Slice(data, rows, {data.cols() - 1, data.cols()})};
}

absl::Status CheckFinite(weir::Runtime& runtime, const weir::Matrix& data) {
  if (data.shape().cells() == 0) return absl::InvalidArgumentError("the data has no cells");
  const absl::StatusOr<double> largest = runtime.GetScalar(Max(Abs(data)));
  if (!largest.ok() || std::isfinite(*largest)) return largest.status();
  return absl::InvalidArgumentError("the data has a NaN or an infinity");
}

void Progress::Note(int64_t step, double value) {
  if (absl::GetFlag(FLAGS_json) || absl::Now() - last_ < absl::Seconds(1)) return;
  last_ = absl::Now();
  absl::FPrintF(stderr, "step %d: %s %.3g\n", step, figure_, value);
}

void SetDefaultBudget(uint64_t bytes) { absl::SetFlag(&FLAGS_device_memory, bytes); }

std::vector<double> CellsOf(const weir::HostMatrix& matrix) {
  return {matrix.values<double>().begin(), matrix.values<double>().end()};
}

}  // namespace examples
