// The methods of Runtime that deal in memory rather than in results.

#include <algorithm>
#include <utility>

#include "base/host_memory.h"
#include "base/status.h"
#include "lineage/task_call.h"
#include "memory/pinned.h"
#include "ops/application.h"
#include "runtime/runtime_impl.h"
#include "weir/runtime.h"

namespace weir {
namespace {

// The value that a device has for `node`, if any. It may be dropped at any time.
std::shared_ptr<Value> ValueOf(const Node& node, ValueStore& store) {
  const auto [keeper, index] = KeeperOf(node);
  if (const auto kept = keeper->FindAttachment(&store)) return kept->claims[index].value();
  const auto elsewhere = node.op().op != Op::kInput ? keeper->FindAttachment(nullptr) : nullptr;
  std::shared_ptr<Value> copy =
      elsewhere != nullptr ? store.Peek(elsewhere->claims[index]->original().key) : nullptr;
  return copy != nullptr ? copy : store.Peek(node.key());
}

// The first that has a value for `matrix`, or else the first.
DeviceActor& ActorWith(const Matrix& matrix, const std::vector<Destination*>& candidates) {
  for (const Destination* destination : candidates) {
    if (ValueOf(*NodeOf(matrix), destination->actor->store()) != nullptr)
      return *destination->actor;
  }
  return *candidates[0]->actor;
}

}  // namespace

absl::StatusOr<HostMatrix> Runtime::MakePinned(const Shape& shape,
                                               absl::FunctionRef<void(const View&)> fill) {
  WEIR_RETURN_IF_ERROR(CheckNotInherited());
  WEIR_RETURN_IF_ERROR(Annotate(CheckShape(shape), "MakePinned"));
  if (shape.is_sparse()) return absl::InvalidArgumentError("MakePinned: the shape must be dense");
  if (shape.bytes() > UsableHostBytes()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("MakePinned: ", ToString(shape), " is larger than the host's memory"));
  }
  WEIR_ASSIGN_OR_RETURN(
      std::shared_ptr<void> cells,
      impl_->destinations[0].actor->device().AllocateHost(std::max<size_t>(shape.bytes(), 1)));
  fill({shape, cells.get()});
  return HostMatrix::Shared(shape, MarkPinned(std::move(cells)));
}

Future<DeviceLease> Runtime::Acquire(std::vector<Matrix> reads, std::vector<Variable> modifies,
                                     const LeaseOptions& options) {
  const absl::StatusOr<Destination*> destination =
      impl_->DestinationFor({.device = options.device});
  if (!destination.ok()) return Future<DeviceLease>(destination.status());
  impl_->disposal->KeepUp();
  return impl_->desk->Acquire(std::move(reads), std::move(modifies), options, **destination,
                              /*awaits_uploads=*/false);
}

Future<DeviceLease> Runtime::Pin(std::vector<Matrix> matrices, const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = impl_->DestinationFor(options);
  if (!destination.ok()) return Future<DeviceLease>(destination.status());
  impl_->disposal->KeepUp();
  return impl_->desk->Acquire(std::move(matrices), {},
                              {.label = "Pin", .device = (*destination)->index}, **destination,
                              /*awaits_uploads=*/true);
}

Future<HostLease> Runtime::AcquireHostRead(const Matrix& matrix, const SubmitOptions& options) {
  return Submit(matrix, options)
      .Then([copied = NodeOf(matrix)->op().op != Op::kInput](HostMatrix cells) {
        return HostLease{std::move(cells), copied};
      });
}

Future<Location> Runtime::Locate(const Matrix& matrix, const SubmitOptions& options) {
  const auto candidates = impl_->CandidatesFor(options);
  if (!candidates.ok()) return Future<Location>(candidates.status());
  if (!matrix.status().ok()) return Future<Location>(matrix.status());
  DeviceActor& actor = ActorWith(matrix, *candidates);
  const auto location =
      std::make_shared<Location>(Location{.on_host = NodeOf(matrix)->op().op == Op::kInput});
  return actor
      .RunAction([location, value = ValueOf(*NodeOf(matrix), actor.store())](Tiers&, BlockPool&) {
        if (value != nullptr)
          *location = {value->on_device(), value->on_host(), value->on_disk(), value->is_pinned()};
        return absl::OkStatus();
      })
      .Then([location] { return *location; });
}

Future<void> Runtime::Evict(const Matrix& matrix, const SubmitOptions& options) {
  const auto candidates = impl_->CandidatesFor(options);
  if (!candidates.ok()) return Future<void>(candidates.status());
  if (!matrix.status().ok()) return Future<void>(matrix.status());
  DeviceActor& actor = ActorWith(matrix, *candidates);
  return actor.RunAction([value = ValueOf(*NodeOf(matrix), actor.store()), has_tried = false](
                             Tiers& tiers, BlockPool&) mutable -> ActionResult {
    return value == nullptr ? absl::OkStatus() : tiers.Evict(*value, has_tried);
  });
}

Future<size_t> Runtime::Evict(size_t bytes, const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = impl_->DestinationFor(options);
  if (!destination.ok()) return Future<size_t>(destination.status());
  const auto freed = std::make_shared<size_t>(0);
  return (*destination)
      ->actor
      ->RunAction([bytes, freed, start = std::optional<size_t>()](
                      Tiers& tiers, BlockPool& pool) mutable -> ActionResult {
        // A cached value that goes to the host leaves the device between two calls.
        const size_t& evicted = tiers.counts().evicted_bytes;
        start = start.value_or(evicted);
        const bool is_done =
            tiers.MakeRoom(std::min(bytes - std::min(bytes, evicted - *start), pool.used_bytes()));
        *freed = evicted - *start;
        if (is_done || !tiers.is_copying()) return absl::OkStatus();
        return std::nullopt;
      })
      .Then([freed] { return *freed; });
}

absl::StatusOr<size_t> Runtime::Trim(size_t bytes, const SubmitOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Destination * destination, impl_->DestinationFor(options));
  DeviceActor& actor = *destination->actor;
  const auto freed = std::make_shared<size_t>(0);
  WEIR_RETURN_IF_ERROR(
      actor
          .RunAction([bytes, freed](Tiers& tiers, BlockPool& pool) -> ActionResult {
            const size_t wanted = std::min(bytes - *freed, pool.used_bytes() + pool.spare_bytes());
            const bool is_enough =
                wanted <= pool.spare_bytes() || tiers.MakeRoom(wanted - pool.spare_bytes());
            const size_t now =
                pool.FreeSpares(pool.spare_bytes() - std::min(wanted, pool.spare_bytes()));
            *freed += now;
            // Spares that streams still use come free by themselves.
            if (now >= wanted || (pool.spare_bytes() == 0 && (is_enough || !tiers.is_copying())))
              return absl::OkStatus();
            return std::nullopt;
          })
          .Get());
  WEIR_RETURN_IF_ERROR(actor.TrimPool().Get());
  return *freed;
}

}  // namespace weir
