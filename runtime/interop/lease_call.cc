#include "runtime/interop/lease_call.h"

#include <algorithm>
#include <utility>
#include "absl/container/flat_hash_set.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "runtime/submit/lookup.h"

namespace weir {

struct DeviceLease::State {
  ~State() { End(absl::AbortedError("the lease was dropped without Commit()")); }

  void End(absl::Status outcome) const {
    if (turn != nullptr) turn->SetHeld(false);
    link->End(std::move(outcome));
  }

  std::shared_ptr<LeaseLink> link;
  std::shared_ptr<WriterTurn> turn;
};

// A lease that is moved once it is in use is probably on its way to another thread.
DeviceLease& DeviceLease::operator=(DeviceLease&& other) noexcept {
  reads_ = std::move(other.reads_);
  modifies_ = std::move(other.modifies_);
  scratch_ = other.scratch_;
  stream_ = other.stream_;
  state_ = std::move(other.state_);
  published_ = std::move(other.published_);
  if (state_ != nullptr && state_->turn != nullptr && !IsRuntimeThread())
    state_->link->is_touched() ? state_->turn->ForgetHolder() : state_->turn->NoteHolder();
  return *this;
}

const std::vector<LeasedMatrix>& DeviceLease::modifies() const {
  if (state_ != nullptr && state_->turn != nullptr) {
    state_->link->NoteTouched();
    state_->turn->NoteHolder();
  }
  return modifies_;
}

Future<void> DeviceLease::Commit() && {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return Future<void>(std::move(usable));
  if (const std::shared_ptr<State> state = std::move(state_)) state->End(absl::OkStatus());
  return std::move(published_);
}

Future<DeviceLease> LeaseCall::Acquire(std::shared_ptr<Submitter> submitter,
                                       std::vector<Matrix> reads, std::vector<Variable> modifies,
                                       const LeaseOptions& options, bool awaits_uploads) {
  const auto call = std::make_shared<LeaseCall>();
  Future<DeviceLease> lease;
  std::tie(call->granted_, lease) = Promise<DeviceLease>::Create(submitter->options().executor);
  call->submitter_ = std::move(submitter);
  call->reads_ = std::move(reads);
  call->options_ = options;
  call->awaits_uploads_ = awaits_uploads;
  if (absl::Status opened = call->Open(std::move(modifies)); !opened.ok()) {
    call->granted_.Set(std::move(opened));
    return lease;
  }

  Future<void> come(absl::OkStatus());
  if (!call->writes_.empty()) {
    std::vector<WriterTurn::Line*> lines;
    lines.reserve(call->writes_.size());
    for (const Write& write : call->writes_) lines.push_back(&write.variable->line);
    std::tie(call->turn_, come) = WriterTurn::Join(lines);
    call->turn_->NoteHolder();
  }
  const bool has_to_wait = !come.IsReady();
  if (has_to_wait) {
    internal::FutureAccess::CheckOf(lease) = call->turn_->MakeDeadlockCheck();
    ++call->job_->account().intake().obligations;
    call->job_->NoteHeldUp();
  }
  std::move(come).OnReady(nullptr, [call, has_to_wait](const absl::Status&) {
    if (has_to_wait) --call->job_->account().intake().obligations;
    if (const absl::Status started = call->Start(); !started.ok())
      call->Finish(started, /*has_taken_over=*/false);
  });
  return lease;
}

absl::Status LeaseCall::Open(std::vector<Variable> modifies) {
  WEIR_ASSIGN_OR_RETURN(destination_, submitter_->DestinationFor({.device = options_.device}));
  const auto invalid = [this](std::string_view why) {
    return Annotate(absl::InvalidArgumentError(why), options_.label);
  };
  if (options_.entries.value_or(0) < 0) return invalid("the number of entries is negative");
  if (std::cmp_greater(options_.scratch_bytes, kMaxCells))
    return invalid("the scratch is too large");
  absl::flat_hash_set<const Variable::State*> named;
  for (Variable& variable : modifies) {
    if (!named.insert(variable.state_.get()).second) return invalid("a variable is named twice");
    writes_.push_back({std::move(variable.state_)});
  }
  submitter_->options().disposal->KeepUp();
  WEIR_ASSIGN_OR_RETURN(job_, submitter_->OpenJob([this] { return WouldBeHeldUp(); }));
  return absl::OkStatus();
}

bool LeaseCall::WouldBeHeldUp() const {
  return AwaitsDefer(reads_) || std::ranges::any_of(writes_, [](const Write& write) {
           return !WriterTurn::IsEmpty(write.variable->line) ||
                  AwaitsDefer({write.variable->Snapshot()});
         });
}

absl::Status LeaseCall::Start() {
  // A version that is written in place stays out of the graph, where its key could stand for
  // another operand's.
  std::vector<Matrix> operands = std::move(reads_);
  const size_t read_count = operands.size();
  for (Write& write : writes_) {
    if (options_.in_place && !options_.entries.has_value())
      write.taken = write.variable->TakeIfUnseen(destination_->actor->store());
    Matrix old = write.taken.has_value() ? write.taken->matrix : write.variable->Snapshot();
    WEIR_RETURN_IF_ERROR(old.status());
    write.shape = old.shape();
    write.shape.entries = options_.entries.value_or(write.shape.entries);
    WEIR_RETURN_IF_ERROR(Annotate(CheckShape(write.shape), options_.label));
    if (!write.taken.has_value() && !options_.entries.has_value())
      operands.push_back(std::move(old));
  }
  WEIR_ASSIGN_OR_RETURN(const std::shared_ptr<LeaseLink> link,
                        LeaseLink::Create(destination_->actor->shared_device(), options_.stream));
  return submitter_->StartStep(operands, job_, *destination_, [&](std::vector<StepInput> inputs) {
    return MakeStep(std::move(inputs), read_count, link);
  });
}

StepPtr LeaseCall::MakeStep(std::vector<StepInput> operands, size_t read_count,
                            const std::shared_ptr<LeaseLink>& link) {
  const auto step = std::make_shared<LeaseStep>(
      job_, LeaseStep::Terms{options_.label, options_.scratch_bytes, awaits_uploads_}, link,
      [call = shared_from_this(), link](LeaseStep::Grant grant) {
        call->Grant(std::move(grant), link);
      },
      [call = shared_from_this()](absl::Status outcome, bool has_taken_over) mutable {
        const std::shared_ptr<Executor> executor = call->submitter_->options().executor;
        executor->Execute([call = std::move(call), outcome = std::move(outcome), has_taken_over] {
          call->Finish(outcome, has_taken_over);
        });
      });
  auto operand = std::make_move_iterator(operands.begin());
  for (size_t i = 0; i < read_count; ++i) step->AddRead(*operand++);
  ValueStore& store = destination_->actor->store();
  for (Write& write : writes_) {
    std::optional<StepInput> old;
    if (write.taken.has_value()) {
      old.emplace(NodeOf(write.taken->matrix)->FindAttachment(&store)->claims[0], write.shape);
    } else if (!options_.entries.has_value()) {
      old = *operand++;
    }
    write.after = store.Create(Key::Unique(), {options_.label, write.shape}, /*listed=*/false);
    step->AddWrite(write.after, std::move(old), write.taken.has_value());
  }
  return step;
}

void LeaseCall::Grant(LeaseStep::Grant grant, std::shared_ptr<LeaseLink> link) {
  DeviceLease lease;
  lease.reads_ = std::move(grant.reads);
  lease.modifies_ = std::move(grant.modifies);
  lease.scratch_ = grant.scratch;
  if (destination_->info.kind == DeviceKind::kCuda) lease.stream_ = link->stream();
  lease.state_ = std::make_shared<DeviceLease::State>(std::move(link), turn_);
  std::tie(published_, lease.published_) = Promise<void>::Create(submitter_->options().executor);
  if (turn_ != nullptr) turn_->SetHeld(true);
  granted_.Set(std::move(lease));
}

void LeaseCall::Finish(const absl::Status& outcome, bool has_taken_over) {
  // The next writer must find no handle on a version but its variable's.
  std::vector<std::pair<Variable::State*, VariableVersion>> versions;
  std::vector<Write> writes = std::exchange(writes_, {});
  for (Write& write : writes) {
    if (outcome.ok() || (write.taken.has_value() && has_taken_over)) {
      const Key key = write.after->key();
      versions.emplace_back(write.variable.get(),
                            VariableVersion(HeldMatrix(write.shape, key, nullptr,
                                                       {.claims = {std::move(write.after)}})));
    } else if (write.taken.has_value()) {
      versions.emplace_back(write.variable.get(), *std::move(write.taken));
    }
  }
  Variable::State::PublishTogether(std::move(versions));
  writes.clear();
  job_->Answer(0, HostMatrix());
  if (turn_ != nullptr) turn_->End();
  if (!outcome.ok()) granted_.Set(outcome);
  published_.Set(outcome);
}

}  // namespace weir
