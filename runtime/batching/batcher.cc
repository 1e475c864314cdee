#include "runtime/batching/batcher.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <limits>
#include <list>
#include <stop_token>
#include <utility>

#include "absl/time/clock.h"
#include "async/parallel.h"
#include "async/spin.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "runtime/submit/lookup.h"

namespace weir {
namespace {

// Members go in and out by splicing. An allocation can sleep, and so must not hold up the mutex.
using Waiting = std::list<MemberPtr>;

// What some requests of one family add up to.
class Tally {
 public:
  explicit Tally(const Member& first)
      : first_(first), rows_(first.stacking().spaces().rows.size()) {}

  void Add(const Member& member) {
    const Stacking& stacking = member.stacking();
    std::ranges::transform(rows_, stacking.spaces().rows, rows_.begin(), std::plus());
    most_kept_ = std::max(most_kept_, stacking.kept());
    keep_alike_ &= stacking.kept() == first_.stacking().kept();
    for (size_t i = 0; i < member.operands.constants.size(); ++i) {
      if (member.operands.constants[i] != first_.operands.constants[i])
        promoted_ |= uint64_t{1} << i;
    }
  }

  Bucket bucket() const {
    const Stacking& stacking = first_.stacking();
    return {stacking.Padded(rows_), promoted_,
            keep_alike_ ? most_kept_ : stacking.PaddedKept(most_kept_)};
  }

 private:
  const Member& first_;
  RowCounts rows_;
  uint64_t promoted_ = 0;
  int64_t most_kept_ = 0;
  bool keep_alike_ = true;
};

Bucket BucketOf(Members members) {
  Tally tally(*members[0]);
  for (const MemberPtr& member : members) tally.Add(*member);
  return tally.bucket();
}

bool IsGone(const MemberPtr& member) {
  return member->is_finished() || member->cancellation() != nullptr;
}

Answers Failures(const Member& member, const absl::Status& cause) {
  Answers answers(member.known->formula().roots.size());
  for (Future<HostMatrix>& answer : answers) answer = Future<HostMatrix>(cause);
  return answers;
}

// The tenant cancels its jobs one by one, and may not have reached this one.
void CancelIfClosed(Job& job) {
  if (job.account().closed().stop_requested()) job.Cancel(job.account().ClosedError());
}

// A job that is being cancelled has a cause of its own.
void PassOn(Job& job, size_t result, const Result<HostMatrix>& outcome) {
  CancelIfClosed(job);
  if (job.cancellation() == nullptr) job.Answer(result, outcome);
}

}  // namespace

struct Batcher::Queue {
  Queue(const Key& name, int most_turns, const NodeRefs& residents, const SubmitOptions& options,
        std::shared_ptr<Account> account)
      : name(name), most_turns(most_turns), company(residents, options, std::move(account)) {}

  // Requires the batcher's mutex.
  Waiting TakeFirst() {
    const size_t count = std::min(waiting.size(), reach);
    reach = std::max(reach, 2 * count);
    if (count == waiting.size()) return std::exchange(waiting, {});
    Waiting first;
    first.splice(first.end(), waiting, waiting.begin(), std::next(waiting.begin(), count));
    return first;
  }

  const Key name;
  const int most_turns;
  const Company company;
  // The batcher's mutex guards these.
  Waiting waiting;
  size_t withdrawn = 0;  // Since the waiting were last looked through.
  // A turn looks at only twice as many as the last could take.
  size_t reach = kFirstReach;
  std::vector<BatchPtr> stoppable;  // Running, and all of whose members can be cancelled.
};

// Its members never change once it has started.
struct Batcher::Batch {
  QueuePtr queue;
  std::vector<MemberPtr> members;
  Stackers::EntryPtr stacked;  // Null if its one member is run as it was written.
  std::optional<CallOperands> operands;
  std::stop_source stop{std::nostopstate};
  absl::InlinedVector<Result<HostMatrix>, 2> results;
  std::atomic<size_t> open_results = 0;
};

Batcher::Batcher(std::shared_ptr<Submitter> submitter)
    : submitter_(std::move(submitter)), formulas_(*submitter_), stackers_(*submitter_, planners_) {}

Answers Batcher::Submit(absl::Span<const Matrix> results, const SubmitOptions& options,
                        const std::shared_ptr<Account>& account) {
  std::optional<KnownFormulas::Found> found;
  if (CheckNotInherited().ok()) found = formulas_.Recognise(results, options, /*will_recur=*/false);
  if (!found.has_value()) return submitter_->Submit(results, {options, account});
  const Formula& formula = found->known->formula();
  const OwnGraph own = {results, found->nodes};
  Answers answers =
      Run({found->known, formula.OperandsIn(own.nodes), formula.ResidentsIn(own.nodes), &own},
          options, account);
  for (const int v : formula.arguments) (*own.nodes[v])->MarkSent();
  return answers;
}

// The throttles must know of a call that waits for the program.
bool Batcher::MayWait(const Call& call, const SubmitOptions& options) const {
  return call.known->stacking.has_value() && !options.after_stream.has_value() &&
         options.after_event == nullptr && !submitter_->is_shut_down() &&
         submitter_->DestinationFor(options).ok() &&
         call.known->stacking->HasGoodOffsets(call.operands) && !AwaitsProgram(call);
}

bool Batcher::AwaitsProgram(const Call& call) const {
  return submitter_->own_account()->intake().obligations > 0 &&
         std::ranges::any_of(call.residents,
                             [](const NodePtr* node) { return AwaitsDefer({MatrixOf(*node)}); });
}

Answers Batcher::Run(Call call, const SubmitOptions& options,
                     const std::shared_ptr<Account>& account) {
  if (!MayWait(call, options))
    return call.known->runner.Run(*submitter_, call.operands, call.residents, {options, account},
                                  call.own);

  const auto member =
      std::make_shared<Member>(account, options, std::move(call.known), std::move(call.operands));
  Answers answers = submitter_->Expect(*member, member->known->formula().roots.size());
  Enter(member, call, options, account);
  return answers;
}

AllAnswers Batcher::RunForAll(Call call, const SubmitOptions& options,
                              const std::shared_ptr<Account>& account) {
  if (!MayWait(call, options)) return WhenAll(Run(std::move(call), options, account));
  const auto member =
      std::make_shared<Member>(account, options, std::move(call.known), std::move(call.operands));
  AllAnswers answers = member->ExpectAll(submitter_->options().executor);
  Enter(member, call, options, account);
  return answers;
}

// The throttles come first, since those inside them may be waiting for a turn.
void Batcher::Enter(const MemberPtr& member, const Call& call, const SubmitOptions& options,
                    const std::shared_ptr<Account>& account) {
  account->intake().requests.fetch_add(std::ssize(member->known->formula().roots),
                                       std::memory_order_relaxed);
  Destination& destination = **submitter_->DestinationFor(options);
  const Key name = Company::NameOf(*member, call.residents, options);
  Job::Withdraw withdraw;
  if (member->may_be_cancelled(options)) {
    withdraw = [weak = weak_from_this(), name,
                from_actor = destination.actor->Withdrawer()](const JobPtr& job) {
      if (job->was_admitted()) return from_actor(job);
      if (const auto self = weak.lock()) self->Withdraw(name);
    };
  }
  if (!member->Open(options, /*materializes=*/false, std::move(withdraw), [] { return false; })
           .ok())
    return;
  member->AddBytes(member->known->bytes);
  const int most_turns = TurnsFor(*member, options);
  Waiting own = {member};

  std::unique_lock lock = LockSoon(mutex_);
  if (is_stopped_) {
    lock.unlock();
    return member->Fail(ShutDownError());
  }
  Turns* turns = &turns_[name];
  const bool has_turn = turns->taken < most_turns;
  if (has_turn) ++turns->taken;
  if (has_turn && (turns->queue == nullptr || turns->queue->waiting.empty())) {
    lock.unlock();
    if (TryRunningAlone(member, name, call.residents, {options, account, Job::Purpose::kBatch}))
      return;
    lock = LockSoon(mutex_);
    turns = &turns_[name];
  }
  const absl::Status queued = CatchExceptions([&] {
    if (turns->queue == nullptr)
      turns->queue = std::make_shared<Queue>(name, most_turns, call.residents, options, account);
    turns->queue->waiting.splice(turns->queue->waiting.end(), own);
    lock.unlock();
    Submitter::WatchDeadline(member, destination);
    return absl::OkStatus();
  });
  if (lock.owns_lock()) lock.unlock();
  if (!queued.ok()) member->Fail(queued);
  if (has_turn) Continue(name, LockSoon(mutex_), member.get(), call.own);
}

std::optional<BoundCall> Batcher::TryBindingAlone(const MemberPtr& member,
                                                  const NodeRefs& residents,
                                                  const Submission& as_batch) {
  const KnownFormula& known = *member->known;
  if (auto bound = known.runner.TryBinding(*submitter_, member->operands, residents, as_batch))
    return bound;
  const Stackers::EntryPtr entry = stackers_.Find(known, BucketOf({&member, 1}));
  const Stacker& stacker = entry->stacker;
  if (!entry->is_ready || !stacker.IsFilledBy(*member)) return std::nullopt;
  return stacker.runner().TryBinding(*submitter_, stacker.Stack({&member, 1}), residents, as_batch);
}

// With several devices, a job must be made with its booking.
bool Batcher::TryRunningAlone(const MemberPtr& member, const Key& name, const NodeRefs& residents,
                              const Submission& as_batch) {
  if (submitter_->destinations().size() > 1) return false;
  const auto pass_turn_on = [weak = weak_from_this(), name, job = member.get()] {
    if (job->cancellation() == nullptr) job->account().intake().batch_sizes.Add(1);
    if (const auto self = weak.lock())
      self->Continue(name, LockSoon(self->mutex_), nullptr, nullptr);
  };
  bool job_has_turn = false;
  const absl::Status started = CatchExceptions([&] {
    std::optional<BoundCall> bound = TryBindingAlone(member, residents, as_batch);
    job_has_turn = bound.has_value() && member->TryRunningAtEnd(pass_turn_on);
    if (!job_has_turn) return absl::OkStatus();
    member->set_share(as_batch.account->share(0));
    member->NoteAdmitted();
    Submitter::Replay(*std::move(bound), member);
    return absl::OkStatus();
  });
  if (!started.ok()) member->Fail(started);
  return job_has_turn;
}

int Batcher::TurnsFor(const Member& member, const SubmitOptions& options) const {
  static const int normal_lanes = NormalLanes(CoreCount());
  return member.stacking().Turns(member.priority() == Priority::kNormal ? normal_lanes
                                                                        : kUrgentLanes) *
         (options.device.has_value() ? 1 : static_cast<int>(submitter_->destinations().size()));
}

Stacking::Limits Batcher::LimitsFor(const Account& account) const {
  const size_t budget = submitter_->options().plan.slab_bytes * kSlabsInBudget;
  return {MostBatchValueBytes(std::min(budget, account.options().held_bytes)),
          std::numeric_limits<double>::infinity()};
}

// A deadline counts by all the time that it allowed. Going by what is left of it would shrink the
// batches of an overloaded server, and so overload it further.
size_t Batcher::MostInBatch(Members members) const {
  Stacking::Limits limits = LimitsFor(members[0]->account());
  Tally tally(*members[0]);
  size_t count = 0;
  for (const MemberPtr& member : members) {
    tally.Add(*member);
    if (const auto& deadline = member->deadline(); deadline.has_value())
      limits.seconds =
          std::min(limits.seconds, Seconds(*deadline - member->arrival()) / kBatchesInDeadline);
    if (count > 0 && !member->stacking().Allows(tally.bucket(), limits)) break;
    ++count;
  }
  return count;
}

void Batcher::EndTurn(const Key& name, std::unique_lock<std::mutex> lock) {
  const auto found = turns_.find(name);
  if (--found->second.taken > 0) return;
  QueuePtr queue = std::move(found->second.queue);
  turns_.erase(found);
  std::vector<Promise<void>> idle;
  if (turns_.empty()) idle.swap(when_idle_);
  lock.unlock();
  Release(std::move(queue));
  for (Promise<void>& promise : idle) promise.Set(absl::OkStatus());
}

// Every caller needs the mutex, so the members are looked at only once it is let go. Other turns
// may find the queue empty meanwhile, and end. So whoever puts members back takes those turns
// again.
void Batcher::Continue(const Key& name, std::unique_lock<std::mutex> lock, const Job* caller,
                       const OwnGraph* own) {
  for (bool has_turn = true; has_turn;) {
    if (!lock.owns_lock()) lock = LockSoon(mutex_);
    const Turns& turns = turns_.at(name);
    if (turns.queue == nullptr || turns.queue->waiting.empty() ||
        turns.taken > turns.queue->most_turns)
      return EndTurn(name, std::move(lock));
    QueuePtr queue = turns.queue;
    Waiting taken = queue->TakeFirst();
    const bool is_stopped = is_stopped_;
    lock.unlock();
    for (const MemberPtr& member : taken)
      is_stopped ? member->Fail(ShutDownError()) : CancelIfClosed(*member);
    taken.remove_if(IsGone);
    if (taken.empty()) continue;

    const absl::StatusOr<BatchPtr> formed = CatchExceptions([&]() -> absl::StatusOr<BatchPtr> {
      std::vector<MemberPtr> members(taken.begin(), taken.end());
      return Form(queue, members);
    });
    if (!formed.ok()) {
      for (const MemberPtr& member : taken) member->Fail(formed.status());
      continue;
    }
    const BatchPtr& batch = *formed;
    taken.erase(taken.begin(), std::next(taken.begin(), std::ssize(batch->members)));
    has_turn = false;
    if (!taken.empty()) {
      lock = LockSoon(mutex_);
      queue->reach = 2 * batch->members.size();
      queue->waiting.splice(queue->waiting.begin(), taken);
      int& turns_taken = turns_.at(name).taken;
      has_turn = turns_taken < queue->most_turns;
      if (has_turn) ++turns_taken;
      lock.unlock();
    }
    queue = nullptr;  // Whoever has an answer must find it gone.
    const bool is_callers = batch->stacked == nullptr && batch->members[0].get() == caller;
    Start(batch, /*may_plan=*/caller != nullptr && !has_turn, is_callers ? own : nullptr);
  }
}

// A lone request is padded only if requests of its family come in several sizes.
Batcher::BatchPtr Batcher::Form(const QueuePtr& queue, std::vector<MemberPtr>& members) {
  const Company& company = queue->company;
  const KnownFormula& known = *members[0]->known;
  auto batch = std::make_shared<Batch>();
  batch->queue = queue;
  size_t count = MostInBatch(members);
  for (; batch->stacked == nullptr; count /= 2) {
    if (count == 1 &&
        known.runner.IsBound(*submitter_, {company.options, company.account, Job::Purpose::kBatch}))
      break;
    const auto some = absl::MakeConstSpan(members).first(count);
    Stackers::EntryPtr entry = stackers_.Find(known, BucketOf(some));
    if (entry->is_ready) {
      batch->stacked = std::move(entry);
      break;
    }
    const bool is_worth = count > 1 || entry->HasHadOtherThan(known);
    if (is_worth && !entry->is_wanted.exchange(true)) {
      stackers_.Prepare(std::move(entry), members[0]->operands, {queue, &company})
          .OnReady(nullptr, [](const absl::Status&) {});
    }
    if (count == 1) break;
  }
  if (count == members.size()) {
    batch->members.swap(members);
  } else {
    std::move(members.begin(), members.begin() + count, std::back_inserter(batch->members));
    members.erase(members.begin(), members.begin() + count);
  }
  return batch;
}

void Batcher::Start(const BatchPtr& batch, bool may_plan, const OwnGraph* own) {
  const std::vector<MemberPtr>& members = batch->members;
  if (std::ranges::all_of(members, &Job::can_be_cancelled)) {
    batch->stop = {};
    std::unique_lock lock = LockSoon(mutex_);
    batch->queue->stoppable.push_back(batch);
    lock.unlock();
    if (std::ranges::all_of(members, IsGone)) batch->stop.request_stop();
  }
  if (TrySending(batch, may_plan, own)) return;
  const absl::Status posted = planners_.Run(
      members[0]->priority(), [this, batch] { TrySending(batch, /*may_plan=*/true, nullptr); });
  if (!posted.ok()) Await(batch, Failures(*batch->members[0], posted));
}

bool Batcher::TrySending(const BatchPtr& batch, bool may_plan, const OwnGraph* own) {
  absl::StatusOr<Answers> answers =
      CatchExceptions([&]() -> absl::StatusOr<Answers> { return Send(*batch, may_plan, own); });
  if (answers.ok() && answers->empty()) return false;
  Await(batch, answers.ok() ? *std::move(answers) : Failures(*batch->members[0], answers.status()));
  return true;
}

Answers Batcher::Send(Batch& batch, bool may_plan, const OwnGraph* own) const {
  const Company& company = batch.queue->company;
  const Member& first = *batch.members[0];
  if (!batch.operands.has_value())
    batch.operands =
        batch.stacked != nullptr ? batch.stacked->stacker.Stack(batch.members) : first.operands;
  SubmitOptions options = company.options;
  options.stop = batch.stop.get_token();
  Submission submission = {options, company.account, Job::Purpose::kBatch};
  submission.served.reserve(batch.members.size());
  for (const MemberPtr& member : batch.members) submission.served.push_back(member->arrival());
  const FormulaRunner& runner =
      batch.stacked != nullptr ? batch.stacked->stacker.runner() : first.known->runner;
  if (may_plan) return runner.Run(*submitter_, *batch.operands, company.residents, submission, own);
  std::optional<BoundCall> bound =
      runner.TryBinding(*submitter_, *batch.operands, company.residents, submission);
  return bound.has_value() ? submitter_->Replay(*std::move(bound), submission) : Answers();
}

void Batcher::Await(const BatchPtr& batch, Answers answers) {
  batch->results.resize(answers.size());
  batch->open_results = answers.size();
  for (size_t i = 0; i < answers.size(); ++i) {
    std::move(answers[i]).OnReady(nullptr, [this, batch, i](Result<HostMatrix> result) {
      batch->results[i] = std::move(result);
      if (--batch->open_results == 0) Finish(*batch);
    });
  }
}

// The device gets its next batch first. And whoever has an answer must find that Weir no longer
// holds the request's residents.
void Batcher::Finish(Batch& batch) {
  const auto may_be_of_one = [](const Result<HostMatrix>& result) {
    return !result.ok() && !absl::IsCancelled(result.status());
  };
  const bool retries =
      batch.stacked != nullptr && std::ranges::any_of(batch.results, may_be_of_one);
  if (retries) Retry(batch);
  std::unique_lock lock = LockSoon(mutex_);
  std::erase_if(batch.queue->stoppable, [&](const BatchPtr& some) { return some.get() == &batch; });
  Continue(batch.queue->name, std::move(lock), nullptr, nullptr);
  Release(std::move(batch.queue));
  if (retries) return;

  if (!absl::IsCancelled(batch.results[0].status()))
    submitter_->own_account()->intake().batch_sizes.Add(batch.members.size());
  for (size_t i = 0; i < batch.results.size(); ++i) {
    Result<HostMatrix>& result = batch.results[i];
    if (result.ok() && batch.stacked != nullptr) {
      const absl::Status split = CatchExceptions([&] {
        Stacker::Split(batch.members, i, *result);
        return absl::OkStatus();
      });
      if (split.ok()) continue;
      result = split;
    }
    for (const MemberPtr& member : batch.members) PassOn(*member, i, result);
  }
}

// Freeing a resident may be slow, or run users' code.
void Batcher::Release(QueuePtr queue) const {
  const auto is_last = [](const NodePtr& resident) { return resident.use_count() == 1; };
  if (queue.use_count() == 1 && std::ranges::any_of(queue->company.held, is_last))
    submitter_->options().disposal->Execute([queue = std::move(queue)] {});
}

// Each part has a turn of its own, past the queue's limit.
void Batcher::Retry(const Batch& failed) {
  const auto start = [&](const BatchPtr& batch) {
    std::unique_lock lock(mutex_);
    ++turns_.at(failed.queue->name).taken;
    lock.unlock();
    Start(batch, /*may_plan=*/false, nullptr);
  };
  const auto all = absl::MakeConstSpan(failed.members);
  for (const auto half : {all.first(all.size() / 2), all.subspan(all.size() / 2)}) {
    std::vector<MemberPtr> members(half.begin(), half.end());
    if (all.size() == 1 && !members.empty()) {
      const auto alone = std::make_shared<Batch>();
      alone->queue = failed.queue;
      alone->members.swap(members);
      start(alone);
    }
    while (!members.empty()) start(Form(failed.queue, members));
  }
}

void Batcher::Withdraw(const Key& name) {
  Waiting gone;  // These two outlive the lock.
  std::vector<std::stop_source> unwanted;
  std::unique_lock lock(mutex_);
  const auto found = turns_.find(name);
  if (found == turns_.end() || found->second.queue == nullptr) return;
  Queue& queue = *found->second.queue;
  if (2 * ++queue.withdrawn > queue.waiting.size()) {
    queue.withdrawn = 0;
    for (auto next = queue.waiting.begin(); next != queue.waiting.end();) {
      if (const auto member = next++; IsGone(*member))
        gone.splice(gone.end(), queue.waiting, member);
    }
  }
  for (const BatchPtr& batch : queue.stoppable) {
    if (std::ranges::all_of(batch->members, IsGone)) unwanted.push_back(batch->stop);
  }
  lock.unlock();
  for (std::stop_source& stop : unwanted) stop.request_stop();
}

Future<void> Batcher::Prepare(absl::Span<const Matrix> results, const SubmitOptions& options) {
  std::optional<KnownFormulas::Found> found =
      formulas_.Recognise(results, options, /*will_recur=*/true);
  if (!found.has_value()) return OpenLanes(options);
  const Formula& formula = found->known->formula();
  return Prepare(
      {found->known, formula.OperandsIn(found->nodes), formula.ResidentsIn(found->nodes)}, options);
}

Future<void> Batcher::Prepare(const Call& call, const SubmitOptions& options) {
  const std::shared_ptr<Account>& account = submitter_->own_account();
  std::vector<Future<void>> prepared;
  prepared.push_back(OpenLanes(options));
  if (call.known->stacking.has_value() && !AwaitsProgram(call)) {
    const auto company = std::make_shared<const Company>(call.residents, options, account);
    for (const Bucket& bucket : call.known->stacking->LikelyBuckets(LimitsFor(*account))) {
      Stackers::EntryPtr entry = stackers_.Find(*call.known, bucket);
      if (!entry->is_ready)
        prepared.push_back(stackers_.Prepare(std::move(entry), call.operands, company));
    }
  }
  return WhenAll(std::move(prepared));
}

Future<void> Batcher::OpenLanes(const SubmitOptions& options) {
  std::vector<Future<void>> opened;
  for (const Destination* destination :
       submitter_->CandidatesFor(options).value_or(std::vector<Destination*>())) {
    if (submitter_->options().replays) opened.push_back(destination->actor->OpenLanes());
  }
  return WhenAll(std::move(opened));
}

void Batcher::Stop(absl::Time end) {
  std::unique_lock lock(mutex_);
  if (!turns_.empty()) {
    auto [promise, idle] = Promise<void>::Create();
    when_idle_.push_back(std::move(promise));
    lock.unlock();
    idle.Get(end - absl::Now()).IgnoreError();
    lock.lock();
  }
  is_stopped_ = true;
  Waiting left;
  for (const auto& [name, turns] : turns_) {
    if (turns.queue != nullptr) left.splice(left.end(), turns.queue->waiting);
  }
  lock.unlock();
  for (const MemberPtr& member : left) member->Fail(ShutDownError());
  planners_.Stop();
}

}  // namespace weir
