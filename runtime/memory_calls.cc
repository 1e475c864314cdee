// The methods of Runtime that deal in memory rather than in results.

#include <algorithm>
#include <utility>

#include "base/host_memory.h"
#include "base/status.h"
#include "memory/pinned.h"
#include "ops/application.h"
#include "runtime/interop/lease_call.h"
#include "runtime/runtime_impl.h"
#include "runtime/submit/lookup.h"
#include "runtime/tables/table_state.h"
#include "weir/runtime.h"

namespace weir {
namespace {

// The first device that has a value for `matrix`, with that value. Or else the first, and null.
std::pair<DeviceActor*, std::shared_ptr<Value>> FirstValueOf(
    const Matrix& matrix, const std::vector<Destination*>& candidates, const Account& account) {
  for (const Destination* destination : candidates) {
    FoundValue found =
        FindValue(*NodeOf(matrix), destination->actor->store(), account, /*reuses=*/true);
    if (found.value != nullptr) return {destination->actor.get(), std::move(found.value)};
  }
  return {candidates[0]->actor.get(), nullptr};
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
  WEIR_ASSIGN_OR_RETURN(std::shared_ptr<void> cells,
                        impl_->submitter->destinations()[0].actor->device().AllocateHost(
                            std::max<size_t>(shape.bytes(), 1)));
  fill({shape, cells.get()});
  return HostMatrix::Shared(shape, MarkPinned(std::move(cells)));
}

absl::StatusOr<LiveTable> Runtime::CreateTable(const TableOptions& options) {
  absl::StatusOr<std::shared_ptr<LiveTable::State>> state =
      LiveTable::State::Create(impl_->submitter, options);
  if (!state.ok()) return Annotate(state.status(), "CreateTable");
  return LiveTable(*std::move(state));
}

Future<DeviceLease> Runtime::Acquire(std::vector<Matrix> reads, std::vector<Variable> modifies,
                                     const LeaseOptions& options) {
  return LeaseCall::Acquire(impl_->submitter, std::move(reads), std::move(modifies), options,
                            /*awaits_uploads=*/false);
}

Future<DeviceLease> Runtime::Pin(std::vector<Matrix> matrices, const SubmitOptions& options) {
  return LeaseCall::Acquire(impl_->submitter, std::move(matrices), {},
                            {.label = "Pin", .device = options.device.value_or(0)},
                            /*awaits_uploads=*/true);
}

Future<HostLease> Runtime::AcquireHostRead(const Matrix& matrix, const SubmitOptions& options) {
  Submitter& submitter = *impl_->submitter;
  return std::move(submitter.Submit({matrix},
                                    {options, submitter.own_account(), Job::Purpose::kHostRead})[0])
      .Then([is_input = NodeOf(matrix)->kind() == Op::kInput](HostMatrix cells) {
        const bool copied = !is_input && !AreLent(cells);
        return HostLease{std::move(cells), copied};
      });
}

Future<Location> Runtime::Locate(const Matrix& matrix, const SubmitOptions& options) {
  const auto candidates = impl_->submitter->CandidatesFor(options);
  if (!candidates.ok()) return Future<Location>(candidates.status());
  if (!matrix.status().ok()) return Future<Location>(matrix.status());
  auto [actor, found] = FirstValueOf(matrix, *candidates, *impl_->submitter->own_account());
  return actor->Query([value = std::move(found), is_input = NodeOf(matrix)->kind() == Op::kInput] {
    if (value == nullptr) return Location{.on_host = is_input};
    const Resident& holder = value->holder();
    return Location{holder.on_device(), holder.on_host(), holder.on_disk(), holder.is_pinned()};
  });
}

Future<void> Runtime::Evict(const Matrix& matrix, const SubmitOptions& options) {
  const auto candidates = impl_->submitter->CandidatesFor(options);
  if (!candidates.ok()) return Future<void>(candidates.status());
  if (!matrix.status().ok()) return Future<void>(matrix.status());
  auto [actor, found] = FirstValueOf(matrix, *candidates, *impl_->submitter->own_account());
  return actor->RunAction([value = std::move(found), has_tried = false](
                              Tiers& tiers, BlockPool&) mutable -> ActionResult {
    return value == nullptr ? absl::OkStatus() : tiers.Evict(value->holder(), has_tried);
  });
}

Future<size_t> Runtime::Evict(size_t bytes, const SubmitOptions& options) {
  const absl::StatusOr<Destination*> destination = impl_->submitter->DestinationFor(options);
  if (!destination.ok()) return Future<size_t>(destination.status());
  const auto freed = std::make_shared<size_t>(0);
  DeviceActor& actor = *(*destination)->actor;
  return actor
      .RunAction([&actor, bytes, freed, start = std::optional<size_t>()](
                     Tiers& tiers, BlockPool& pool) mutable -> ActionResult {
        // A cached value that goes to the host leaves the device between two calls.
        const size_t& evicted = tiers.counts().evicted_bytes;
        start = start.value_or(evicted);
        const bool is_done =
            tiers.MakeRoom(std::min(bytes - std::min(bytes, evicted - *start), pool.used_bytes()));
        *freed = evicted - *start;
        if (is_done || !actor.is_freeing()) return absl::OkStatus();
        return std::nullopt;
      })
      .Then([freed] { return *freed; });
}

absl::StatusOr<size_t> Runtime::Trim(size_t bytes, const SubmitOptions& options) {
  WEIR_ASSIGN_OR_RETURN(Destination * destination, impl_->submitter->DestinationFor(options));
  DeviceActor& actor = *destination->actor;
  const auto freed = std::make_shared<size_t>(0);
  WEIR_RETURN_IF_ERROR(
      actor
          .RunAction([&actor, bytes, freed](Tiers& tiers, BlockPool& pool) -> ActionResult {
            const size_t wanted = std::min(bytes - *freed, pool.used_bytes() + pool.spare_bytes());
            const bool is_enough =
                wanted <= pool.spare_bytes() || tiers.MakeRoom(wanted - pool.spare_bytes());
            const size_t now =
                pool.FreeSpares(pool.spare_bytes() - std::min(wanted, pool.spare_bytes()));
            *freed += now;
            // Spares that streams still use come free by themselves.
            if (now >= wanted || (pool.spare_bytes() == 0 && (is_enough || !actor.is_freeing())))
              return absl::OkStatus();
            return std::nullopt;
          })
          .Get());
  WEIR_RETURN_IF_ERROR(actor.TrimPool().Get());
  return *freed;
}

}  // namespace weir
