#include "memory/revision.h"

#include <utility>

#include "base/status.h"

namespace weir {

Revision::Revision(Tiers& tiers, RowSwapper& swapper, std::shared_ptr<Resident> version,
                   bool copies)
    : tiers_(tiers),
      swapper_(swapper),
      version_(std::move(version)),
      source_(version_->holder().shared_from_this()),
      interim_(std::make_shared<Resident>(version_->bytes())),
      copies_(copies) {}

// NOLINTNEXTLINE(bugprone-exception-escape): it owns every resident that it shares again.
Revision::~Revision() {
  if (pinned_ != nullptr) tiers_.Unpin(*pinned_);
  tiers_.Discard(*interim_);
}

LeaseRequest Revision::Needs() const {
  return {.reads = {source_}, .writes = copies_ ? Residents{interim_} : Residents()};
}

Promise<Lease> Revision::Expect() {
  Promise<Lease> promise;
  std::tie(promise, lease_) = Promise<Lease>::Create();
  return promise;
}

std::optional<absl::Status> Revision::Advance() {
  if (pinned_ == nullptr) {
    if (!lease_.IsReady() || version_->history_->is_swapping() || (!copies_ && source_->pins_ > 1))
      return std::nullopt;
    WEIR_RETURN_IF_ERROR(TakeBlock());
  }
  const std::shared_ptr<History>& history = version_->history_;
  while (!history->IsAt(*version_)) {
    if (history->is_swapping() || !swapper_.has_slot()) return std::nullopt;
    if (RowSet& rows = history->RowsTowards(*version_); !rows.empty())
      WEIR_RETURN_IF_ERROR(swapper_.SwapSome(history, rows, *interim_->block_));
  }
  HandOver(*interim_, *version_);
  return absl::OkStatus();
}

absl::Status Revision::TakeBlock() {
  WEIR_ASSIGN_OR_RETURN(Lease lease, std::move(lease_).Get());
  WEIR_RETURN_IF_ERROR(swapper_.Open());
  if (!copies_) {
    tiers_.Pin(*source_);
    HandOver(*source_, *interim_);
    return absl::OkStatus();
  }
  WEIR_RETURN_IF_ERROR(swapper_.Copy(lease, *source_, *interim_));
  tiers_.Pin(*(pinned_ = interim_.get()));
  source_->history_->Split(*version_, *interim_);
  if (source_->history_->empty()) tiers_.Discard(*source_);
  return absl::OkStatus();
}

// The policies see one matrix, however often it changes.
void Revision::HandOver(Resident& from, Resident& to) {
  to.usage_.uses = from.usage_.uses;
  to.usage_.last_request = from.usage_.last_request;
  to.usage_.period = from.usage_.period;
  tiers_.HandOver(from, to);
  pinned_ = &to;
  History::SetHolder(version_->history_, to);
  if (!version_->history_->Has(from)) tiers_.Discard(from);
}

}  // namespace weir
