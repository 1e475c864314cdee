// The runtime: give it matrices, get futures.

#ifndef WEIR_RUNTIME_H_
#define WEIR_RUNTIME_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "weir/cache.h"
#include "weir/compiled.h"
#include "weir/device_info.h"
#include "weir/dlpack.h"
#include "weir/eviction.h"
#include "weir/executor.h"
#include "weir/explain.h"
#include "weir/function.h"
#include "weir/future.h"
#include "weir/host_matrix.h"
#include "weir/lease.h"
#include "weir/matrix.h"
#include "weir/stats.h"
#include "weir/submit_options.h"
#include "weir/table.h"
#include "weir/tenant.h"

namespace weir {
struct RuntimeFactory;
}  // namespace weir

#pragma GCC visibility push(default)
namespace weir {

struct RuntimeOptions {
  // ---- Devices ----

  // With kAuto, a GPU that is present but unusable is still an error.
  DeviceKind device = DeviceKind::kAuto;
  // CUDA's numbers for the cards to use. Empty means all that are of the first one's model,
  // since a matrix may round differently on another.
  std::vector<int> gpus;
  // How many devices to make of each card, or of the CPU. Each has its own actor, streams, budget
  // and cache. A runtime has at most 64 devices.
  int logical_devices = 1;
  // Copy between devices directly where the cards allow it. Otherwise always through the host.
  bool peer_copies = true;

  // ---- Memory ----

  // Each device's budget in bytes, taken only as needed. 0 means 80% of what is free now, shared
  // equally among a card's logical devices.
  size_t device_memory = 0;
  // If not empty, one for each device, in place of `device_memory`.
  std::vector<size_t> device_budgets;
  // The most pinned host memory that evicted values may take, shared equally among the devices. By
  // default, a quarter of what the process may use.
  std::optional<size_t> host_memory;
  // Where evicted values go once the host cache is full. Empty means that they never go to disk.
  // The file there has no name, and vanishes with the process.
  std::filesystem::path spill_folder;
  // The most that is written there, shared equally among the devices.
  size_t disk_memory = size_t{64} << 30;
  EvictionPolicy eviction = EvictionPolicy::kNextUse;
  // How long a step waits for device memory that leases or blocking tasks are holding, before it
  // fails. A call waits as long for a queue that is full of calls which wait for the program.
  absl::Duration memory_wait = absl::Seconds(10);

  // ---- Planning and caching ----

  bool reuse = true;     // Share results between requests, finished or in flight.
  bool rewrites = true;  // Replace parts of a graph with cheaper equivalents.
  bool fusion = true;    // Compute several operators in one kernel.
  // Run as one the requests that wait together, and the like products and solves of one request.
  bool batching = true;
  bool replay = true;  // Run a small request that recurs as one unit, and on a GPU as a CUDA graph.
  // Put calls of cuBLAS, sorts and scans into such graphs too, which takes capturing a stream. Only
  // for a program in which no thread calls cudaDeviceSynchronize(), as that would fail or crash.
  bool capture = false;

  // The most of each device's budget that results which nothing needs may take. By default, half.
  std::optional<size_t> cache_memory;
  CachePolicy cache_policy = CachePolicy::kBenefit;

  // ---- Limits, threads and files ----

  QueueLimits queue;
  // The most nodes that one call may have to compute. Each takes about 1 KiB while it is planned.
  size_t max_graph_nodes = 1 << 22;

  int compute_streams = 4;       // For each device and normal priority, from 1 to 32.
  int continuation_threads = 0;  // 0 means one for each core.
  // The most threads that share one step on the CPU, or one large copy. 0 means one for each core
  // that the process may use. It limits oneTBB and OpenBLAS in all of the process, so the first
  // runtime sets it, and a later one must give 0 or the same number.
  int cpu_threads = 0;

  // Where compiled kernels are kept between processes. An empty path means nowhere. By default,
  // weir/kernels under $XDG_CACHE_HOME or ~/.cache.
  std::optional<std::filesystem::path> kernel_cache;
};

// Every method is thread-safe, and every future completes: with the value, or with a status that
// names the cause. One request's failure affects no other.
class Runtime {
 public:
  // ---- Starting and ending ----

  static absl::StatusOr<std::unique_ptr<Runtime>> Create(const RuntimeOptions& options);

  // Calls Shutdown(), as does exit(). Matrices, results and futures may outlive the runtime.
  ~Runtime();

  // Refuses new requests with Cancelled. Gives the others, and leases that write, up to `drain` to
  // finish, cancels what is then not launched, waits for the rest, and frees the devices. A lease
  // that is still live keeps its memory. Unless called from one, it waits for continuations too. In
  // a custom task, or a callback without an executor, it returns at once and another thread does
  // all this.
  void Shutdown(absl::Duration drain = absl::ZeroDuration());

  std::unique_ptr<Tenant> CreateTenant(TenantOptions options);

  // Where this runtime's futures run their continuations.
  std::shared_ptr<Executor> executor() const;

  // ---- Computing results ----

  // Plans `result` on the calling thread, starts it, and returns without waiting for the device.
  // A step that cannot fit the device budget is split into panels of rows or, if its operator does
  // not allow that, fails with ResourceExhausted.
  Future<HostMatrix> Submit(const Matrix& result, const SubmitOptions& options = {});

  // Plans several results as one graph. Each succeeds or fails by itself.
  std::vector<Future<HostMatrix>> Submit(absl::Span<const Matrix> results,
                                         const SubmitOptions& options = {});

  // Computes a 1 x 1 result, and waits for it. An int64 that a double cannot hold is OutOfRange.
  absl::StatusOr<double> GetScalar(const Matrix& result, const SubmitOptions& options = {});

  // Gets ready for requests like this one, with these options: plans them, compiles their kernels,
  // uploads their inputs and starts the threads that replay them. It computes the results once on
  // each device that they may go to, bypassing the reuse cache. If such requests can be batched, it
  // also runs batches of each size, on zeros.
  Future<void> Prepare(absl::Span<const Matrix> results, const SubmitOptions& options = {});

  // Prepares `body` likewise, and waits for that. Calling the result is like submitting what `body`
  // gives, but builds no graph. Fails if `body` gives an error for typical operands.
  absl::StatusOr<Compiled> Compile(CompileOptions options, Compiled::Body body);

  // Counts the cells that are not 0, and gives the same matrix in whichever format is smaller.
  Future<Matrix> Compact(const Matrix& matrix, const SubmitOptions& options = {});

  // The shapes that these two give depend on values, so each runs a request to count its rows.
  //
  // The rows of x, in order, at which the vector `mask`, of any type, is not 0.
  Future<Matrix> FilterRows(const Matrix& x, const Matrix& mask, const SubmitOptions& options = {});
  // The distinct cells, as an ascending column. Of those that tie in Sort(), the first is kept.
  Future<Matrix> Unique(const Matrix& x, const SubmitOptions& options = {});

  // ---- Keeping results on the device ----

  // Starts the same work, but leaves the result on the device. The Matrix returned has the same
  // value and no inputs. The value is held while it lives: it may be spilled, and is never lost. It
  // can be used only with this runtime, whose other devices copy it as they need it.
  //
  // Waits if 64 earlier calls, or 1 GiB of their new inputs, are still unfinished and one of
  // them is this thread's. So a loop that materialises each iteration runs in constant memory. If
  // they all wait for Defer(), it goes on after a second.
  Matrix Materialize(const Matrix& result, const SubmitOptions& options = {});
  std::vector<Matrix> Materialize(absl::Span<const Matrix> results,
                                  const SubmitOptions& options = {});

  // Completes when a Matrix from Materialize() is computed, or has failed.
  Future<void> Ready(const Matrix& materialized);

  // A held Matrix that can be built on and submitted at once, and gets its value, or its error,
  // from `value`. That must have this shape. It is computed when it comes, and then copied. Only
  // that future, or a shutdown, cancels it.
  Matrix Defer(const Shape& shape, Future<Matrix> value, const SubmitOptions& options = {});

  // The function's results, materialised. If they are cached for inputs with the same keys and the
  // same scalars, its body does not run; otherwise it runs on this thread. An error or an exception
  // from it is returned, and is not cached.
  absl::StatusOr<std::vector<Matrix>> Call(const Function& function,
                                           absl::Span<const Matrix> inputs,
                                           absl::Span<const double> scalars = {},
                                           const SubmitOptions& options = {});

  // An empty table, which this runtime holds. It waits until the device has made room for it.
  absl::StatusOr<LiveTable> CreateTable(const TableOptions& options);

  // ---- Leasing a matrix's memory ----

  // Leases all the operands at once, or none, computing and uploading them as needed. Readers
  // share. Writers of a variable take turns in the order of their calls, and each writes a copy.
  // The call counts in the queue until it is granted. A step that needs leased bytes fails after
  // RuntimeOptions::memory_wait.
  Future<DeviceLease> Acquire(std::vector<Matrix> reads, std::vector<Variable> modifies,
                              const LeaseOptions& options = {});
  Future<DeviceLease> AcquireDeviceRead(const Matrix& matrix, const LeaseOptions& options = {}) {
    return Acquire({matrix}, {}, options);
  }
  Future<DeviceLease> AcquireDeviceModify(const Variable& variable,
                                          const LeaseOptions& options = {}) {
    return Acquire({}, {variable}, options);
  }
  // A value that has been evicted is not uploaded, and if possible not copied.
  Future<HostLease> AcquireHostRead(const Matrix& matrix, const SubmitOptions& options = {});

  // A read lease that is granted only once the matrices have arrived on the device.
  Future<DeviceLease> Pin(std::vector<Matrix> matrices, const SubmitOptions& options = {});

  // ---- Exchanging memory with other libraries ----

  // A held Matrix over device memory of your own, which is not copied, counted against the budget
  // or evicted. It must start at a multiple of 16 bytes, be complete once `ready_on` reaches this
  // point, and not change afterwards. `release` runs on executor() when Weir has finished with it,
  // even if this call fails.
  Matrix Adopt(const View& memory, absl::AnyInvocable<void()> release,
               CUstream_st* ready_on = nullptr, const SubmitOptions& options = {});

  // The same for a sparse matrix, except that its arrays are copied into one block of Weir's, and
  // checked. `release` runs once they have been.
  Matrix Adopt(const Shape& shape, const CsrArrays& arrays, absl::AnyInvocable<void()> release,
               CUstream_st* ready_on = nullptr, const SubmitOptions& options = {});

  // Takes over a contiguous tensor of any of Weir's cell types, and calls its deleter even if it
  // fails. Its first dimension gives the rows, and the rest the columns. Host memory must be
  // complete, and device memory must be once `stream` reaches this point. The call does not wait
  // for that, but a copy waits for room on the device.
  Matrix Import(DLManagedTensorVersioned* tensor, ImportMode mode, CUstream_st* stream,
                const SubmitOptions& options = {});
  Matrix Import(DLManagedTensor* tensor, ImportMode mode, CUstream_st* stream,
                const SubmitOptions& options = {});

  // A dense matrix's finished cells, in device memory that is the consumer's alone: it may write to
  // them, and keep them after the runtime has gone. They are copied only if something else can
  // still read them, so move your last handle in. They are freed after the work that is in `stream`
  // when the tensor is deleted, so that stream must outlive it.
  Future<DLPackTensor> Export(Matrix matrix, CUstream_st* stream,
                              const SubmitOptions& options = {});
  Future<DLPackTensor> ExportToHost(const Matrix& matrix, const SubmitOptions& options = {});

  // ---- Managing memory and the cache ----

  // Unless given a device, these two take the first that has the matrix. For one that is kept in
  // panels, they see nothing.
  Future<Location> Locate(const Matrix& matrix, const SubmitOptions& options = {});
  // Moves the value off the device, if it is there. Fails if it is leased or adopted, or has
  // nowhere to go.
  Future<void> Evict(const Matrix& matrix, const SubmitOptions& options = {});

  // Evicts by the policy until `bytes` are free or nothing more can leave, and gives the bytes
  // freed. Weir keeps that memory for its own use.
  Future<size_t> Evict(size_t bytes, const SubmitOptions& options = {});
  // The same, but it starts with spare blocks, gives the memory back to the driver, and waits. It
  // may be called from another library's out-of-memory handler.
  absl::StatusOr<size_t> Trim(size_t bytes, const SubmitOptions& options = {});

  // A HostMatrix in pinned memory, which a GPU reads several times faster. `fill` must write every
  // cell, and is not kept. Making and freeing one are slow and may wait for the device, so this is
  // for inputs that are uploaded many times. It does not count against any budget.
  absl::StatusOr<HostMatrix> MakePinned(const Shape& shape,
                                        absl::FunctionRef<void(const View&)> fill);

  // Drops about `fraction` of the cached bytes in each tier, in the order of the cache's policy.
  // Never drops a held value, or one that a request is using.
  Future<void> TrimCache(double fraction = 1);
  // On all devices, largest first.
  Future<std::vector<CacheEntry>> ListCache();

  // ---- Inspecting ----

  // As weir::Explain, for this runtime's options and what its first device has now.
  std::string Explain(const Matrix& matrix, const ExplainOptions& options = {}) const;

  std::vector<DeviceInfo> devices() const;

  // OK, or why every request to some device now fails: the first error that ruined its context, a
  // shutdown, or a fork. Requests avoid a lost device while there is another. Never waits for one.
  absl::Status health() const;

  // Records each device's steps, copies, evictions and cache hits, up to `most_events` of them.
  void StartTrace(size_t most_events = 1 << 20);
  // Gives what has finished since, as Chrome trace JSON, which Perfetto opens.
  Future<std::string> StopTrace();

  // Counts everything that finished before the call.
  RuntimeStats stats() const;
  // The same for each device, without the figures about calls.
  std::vector<RuntimeStats> device_stats() const;

 private:
  friend struct RuntimeFactory;
  struct [[gnu::visibility("hidden")]] Impl;

  explicit Runtime(std::shared_ptr<Impl> impl);

  const std::shared_ptr<Impl> impl_;
};

}  // namespace weir
#pragma GCC visibility pop

#endif  // WEIR_RUNTIME_H_
