// Programs that end, fork or ruin their context. Usage: lifetimes CASE cpu|cuda. Each exits with 0
// and prints nothing if all is as it should be.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <map>
#include <source_location>
#include <thread>

#include "absl/strings/match.h"
#include "tests/support/signals_cuda.h"
#include "weir/weir.h"

namespace weir {
namespace {

RuntimeOptions options;
// Built before any runtime, and so destroyed after every library that one starts.
Matrix late_matrix;
Future<HostMatrix> late_future;
std::unique_ptr<Tenant> late_tenant;
DeviceLease late_lease;
std::unique_ptr<Runtime> global_runtime;

void Require(bool holds, std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::cerr << "line " << place.line() << " does not hold\n";
  _exit(1);
}

std::unique_ptr<Runtime> NewRuntime() { return Runtime::Create(options).value(); }

bool Works(Runtime& runtime) {
  const Matrix x = FromHost(HostMatrix::Dense(512, 512, std::vector<double>(512 * 512, 1)),
                            {.key_by_content = true});
  return runtime.Submit(Sum(x + 1))
             .Then([](const HostMatrix& sum) { return sum.at(0, 0); })
             .Get()
             .value_or(0) == 2 * 512 * 512;
}

void StartWork(Runtime& runtime) {
  late_matrix = runtime.Materialize(RandomUniform(256, 256));  // Large enough for cuBLAS.
  late_tenant = runtime.CreateTenant({});
  for (int i = 0; i < 30; ++i) {
    late_future =
        runtime.Submit(Sum(Tanh(MatMul(late_matrix + i, late_matrix)))).Then([](HostMatrix sum) {
          return sum;
        });
  }
  usleep(getpid() % 20 * 500);
}

// Set while a product of floats is inside BLAS. See cblas_sgemm() below.
std::atomic<bool> is_in_blas = false;

void ExitInsideBlas() {
  const std::unique_ptr<Runtime> runtime = NewRuntime();
  std::atexit([] { Require(!is_in_blas); });
  const Matrix x = RandomUniform(256, 256, {.dtype = DType::kFloat});
  late_future = runtime->Submit(MatMul(MatMul(x, x), x));
  is_in_blas.wait(false);
  std::exit(0);
}

void ExitInsideUsersBody() {
  static std::atomic<bool> has_begun = false;
  const auto never_return = []<typename T>(T, const T*, const T*, int64_t, int64_t) -> T {
    has_begun = true;
    has_begun.notify_all();
    while (true) pause();
  };
  const std::unique_ptr<Runtime> runtime = NewRuntime();
  late_future = runtime->Submit(CellOperator(CellBody("", never_return)).Apply(Fill(1, 1, 1)));
  has_begun.wait(false);
  std::exit(0);
}

// On the thread that calls it, while other work is in flight.
void ExitFrom(const std::function<void(Runtime&, const std::function<void()>& exit)>& call) {
  StartWork(*(global_runtime = NewRuntime()));
  call(*global_runtime, [] { std::exit(0); });
  while (true) pause();
}

void ExitFromContinuation(std::shared_ptr<Executor> (*executor)(Runtime&)) {
  ExitFrom([executor](Runtime& runtime, const std::function<void()>& exit) {
    runtime.Submit(Sum(late_matrix)).OnReady(executor(runtime), [exit](const Result<HostMatrix>&) {
      exit();
    });
  });
}

void ExitFromTask() {
  ExitFrom([](Runtime& runtime, const std::function<void()>& exit) {
    const Task task({.blocking = true}, [exit](const TaskContext&) {
      exit();
      return absl::OkStatus();
    });
    runtime.Materialize(task.Apply({late_matrix}, {1, 1}));
  });
}

void InChild(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    body();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  Require(status == 0);
}

bool NamesFork(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) && absl::StrContains(status.message(), "forked");
}

void InheritRuntime() {
  std::unique_ptr<Runtime> runtime = NewRuntime();
  Require(Works(*runtime));
  StartWork(*runtime);
  InChild([&] {
    Require(NamesFork(runtime->health()) && NamesFork(Runtime::Create(options).status()));
    Require(NamesFork(runtime->Submit(late_matrix).Then([](const HostMatrix&) {}).Get()));
    Require(NamesFork(runtime->Materialize(Fill(1, 1, 1)).status()) &&
            NamesFork(runtime->Ready(late_matrix).Get()));
    Require(NamesFork(runtime->AcquireDeviceRead(late_matrix).Get().status()) &&
            NamesFork(runtime->TrimCache().Get()));
    Require(NamesFork(late_tenant->Submit(late_matrix).Get().status()));
    runtime = nullptr;
  });
  Require(Works(*runtime));
}

void RuinContext() {
  const std::unique_ptr<Runtime> runtime = NewRuntime();
  auto [go, started] = Promise<void>::Create();
  const Task stray({.blocking = true}, [&](const TaskContext& context) {
    Require(std::move(started).Get().ok());
    CudaRaiseAndAwait(context.stream, nullptr, nullptr, nullptr);
    return absl::OkStatus();
  });
  const Matrix ruined = stray.Apply({}, {1, 1});
  std::vector<Future<HostMatrix>> pending(100);
  for (int i = 0; i < 100; ++i) pending[i] = runtime->Submit(ruined + i);
  Require(runtime->health().ok());
  go.Set(absl::OkStatus());
  for (Future<HostMatrix>& future : pending) {
    const absl::Status status = std::move(future).Get().status();
    Require(absl::StrContains(status.message(), "IllegalAddress") && status == runtime->health());
  }
  Require(runtime->GetScalar(Fill(1, 1, 1)).status() == runtime->health());
}

const std::map<std::string, void (*)()> kCases = {
    {"static_runtime", [] { StartWork(*(global_runtime = NewRuntime())); }},
    {"handle_outlives_runtime", [] { StartWork(*NewRuntime()); }},
    {"exit_in_flight",
     [] {
       const std::unique_ptr<Runtime> runtime = NewRuntime();
       StartWork(*runtime);
       std::exit(0);
     }},
    {"exit_from_thread",
     [] {
       StartWork(*(global_runtime = NewRuntime()));
       std::thread([] { std::exit(0); }).join();
     }},
    {"exit_from_continuation",
     [] { ExitFromContinuation([](Runtime& runtime) { return runtime.executor(); }); }},
    {"exit_from_callback",
     [] { ExitFromContinuation([](Runtime&) { return std::shared_ptr<Executor>(); }); }},
    {"exit_from_task", ExitFromTask},
    {"lease_outlives_exit",
     [] {
       StartWork(*(global_runtime = NewRuntime()));
       late_lease = global_runtime->AcquireDeviceModify(Variable(late_matrix)).Get().value();
     }},
    {"exit_inside_blas", ExitInsideBlas},
    {"exit_inside_users_body", ExitInsideUsersBody},
    {"fork_first",
     [] {
       // This starts the thread pool, and nothing of CUDA.
       FromHost(HostMatrix::Dense(1024, 1024, std::vector<double>(1 << 20)),
                {.key_by_content = true});
       InChild([] { Require(Works(*NewRuntime())); });
     }},
    {"fork_after_use",
     [] {
       Require(Works(*NewRuntime()));
       InChild([] {
         Require(options.device == DeviceKind::kCuda ? NamesFork(Runtime::Create(options).status())
                                                     : Works(*NewRuntime()));
       });
     }},
    {"inherit_runtime", InheritRuntime},
    {"ruin_context", RuinContext},
};

}  // namespace
}  // namespace weir

// In place of OpenBLAS's: a call that outlasts the 5 seconds that exit() gives users' code.
extern "C" void cblas_sgemm() {
  weir::is_in_blas = true;
  weir::is_in_blas.notify_all();
  sleep(6);
  weir::is_in_blas = false;
}

int main(int argc, char** argv) {
  weir::Require(argc == 3 && weir::kCases.contains(argv[1]));
  weir::options.device =
      argv[2] == std::string("cuda") ? weir::DeviceKind::kCuda : weir::DeviceKind::kCpu;
  weir::kCases.find(argv[1])->second();
}
