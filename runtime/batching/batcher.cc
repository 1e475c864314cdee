#include "runtime/batching/batcher.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <iterator>
#include <limits>
#include <stop_token>
#include <utility>

#include "absl/time/clock.h"
#include "async/spin.h"
#include "async/wait_policy.h"
#include "base/status.h"
#include "runtime/submit/lookup.h"

namespace weir {
namespace {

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

Bucket BucketOf(absl::Span<const Member> members) {
  Tally tally(members[0]);
  for (const Member& member : members) tally.Add(member);
  return tally.bucket();
}

bool IsGone(const Member& member) {
  return member.job->is_finished() || member.job->cancellation() != nullptr;
}

Answers Failures(const Member& member, const absl::Status& cause) {
  Answers answers(member.known->formula().roots.size());
  for (Future<HostMatrix>& answer : answers) answer = Future<HostMatrix>(cause);
  return answers;
}

// A job that is being cancelled has a cause of its own, and one of a closed tenant is counted.
void PassOn(Job& job, size_t result, const Result<HostMatrix>& outcome) {
  if (job.account().closed().stop_requested()) job.Cancel(job.account().ClosedError());
  if (job.cancellation() == nullptr) job.Answer(result, outcome);
}

}  // namespace

struct Batcher::Queue {
  Queue(const Key& name, const NodeRefs& residents, const SubmitOptions& options,
        std::shared_ptr<Account> account)
      : name(name), company(residents, options, std::move(account)) {}

  const Key name;
  const Company company;
  // The batcher's mutex guards these.
  std::deque<Member> waiting;
  size_t withdrawn = 0;  // Since the waiting were last looked through.
  int turns = 0;
  // While buckets are not ready, a turn looks at only twice as many as the last could take.
  size_t reach = std::numeric_limits<size_t>::max();
  std::vector<BatchPtr> stoppable;  // Running, and all of whose members can be cancelled.
};

// Its members never change once it has started.
struct Batcher::Batch {
  QueuePtr queue;
  std::vector<Member> members;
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

  const size_t results = call.known->formula().roots.size();
  account->intake().requests.fetch_add(results, std::memory_order_relaxed);
  // Held to the end, so that no other job can come to have its address.
  const JobPtr made = std::make_shared<Job>(account, options, results);
  Job& job = *made;
  Member member = {made, std::move(call.known), std::move(call.operands), job.arrival(),
                   Seconds(job.deadline().value_or(Clock::time_point::max()) - job.arrival())};
  Answers answers = submitter_->Expect(job, results);
  const Key name = Company::NameOf(member, call.residents, options, *account);
  Job::Withdraw withdraw;
  if (job.may_be_cancelled(options)) {
    withdraw = [weak = weak_from_this(), name](const JobPtr&) {
      if (const auto self = weak.lock()) self->Withdraw(name);
    };
  }
  if (!submitter_->OpenWaiting(member.job, options, member.known->bytes, std::move(withdraw)).ok())
    return answers;

  std::unique_lock lock = LockSoon(mutex_);
  if (is_stopped_) {
    lock.unlock();
    job.Fail(ShutDownError());
    return answers;
  }
  QueuePtr& queue = queues_[name];
  if (queue == nullptr) queue = std::make_shared<Queue>(name, call.residents, options, account);
  queue->waiting.push_back(std::move(member));
  if (queue->turns < TurnsFor(options)) {
    ++queue->turns;
    Continue(QueuePtr(queue), std::move(lock), &job, call.own);
  }
  return answers;
}

int Batcher::TurnsFor(const SubmitOptions& options) const {
  return kTurnsOnDevice *
         (options.device.has_value() ? 1 : static_cast<int>(submitter_->destinations().size()));
}

Stacking::Limits Batcher::LimitsFor(const Account& account) const {
  const size_t budget = submitter_->options().plan.slab_bytes * kSlabsInBudget;
  return {MostBatchValueBytes(std::min(budget, account.options().held_bytes)),
          std::numeric_limits<double>::infinity()};
}

// A deadline counts by all the time that it allowed. Going by what is left of it would shrink the
// batches of an overloaded server, and so overload it further.
std::vector<Member> Batcher::TakeWaiting(Queue& queue) const {
  Stacking::Limits limits = LimitsFor(*queue.company.account);
  Tally tally(queue.waiting.front());
  size_t count = 0;
  for (const Member& member : queue.waiting) {
    tally.Add(member);
    limits.seconds = std::min(limits.seconds, member.allowed_seconds / kBatchesInDeadline);
    if (count > 0 && !member.stacking().Allows(tally.bucket(), limits)) break;
    if (++count == queue.reach) break;
  }
  queue.reach = std::max(queue.reach, 2 * count);
  const auto first = std::make_move_iterator(queue.waiting.begin());
  std::vector<Member> members(first, first + count);
  queue.waiting.erase(queue.waiting.begin(), queue.waiting.begin() + count);
  return members;
}

void Batcher::EndTurn(Queue& queue) {
  if (--queue.turns == 0) queues_.erase(queue.name);
}

void Batcher::Continue(const QueuePtr& queue, std::unique_lock<std::mutex> lock, const Job* caller,
                       const OwnGraph* own) {
  std::vector<Member> members;
  while (members.empty()) {
    if (!lock.owns_lock()) lock.lock();
    if (queue->waiting.empty() || queue->turns > TurnsFor(queue->company.options)) {
      EndTurn(*queue);
      std::vector<Promise<void>> idle;
      if (queues_.empty()) idle.swap(when_idle_);
      lock.unlock();
      for (Promise<void>& promise : idle) promise.Set(absl::OkStatus());
      return;
    }
    members = TakeWaiting(*queue);
    const bool is_stopped = is_stopped_;
    lock.unlock();
    for (const Member& member : is_stopped ? absl::MakeSpan(members) : absl::Span<Member>())
      member.job->Fail(ShutDownError());
    std::erase_if(members, IsGone);
  }
  const BatchPtr batch = Form(queue, members);
  if (!members.empty()) {
    lock.lock();
    queue->reach = 2 * batch->members.size();
    queue->waiting.insert(queue->waiting.begin(), std::make_move_iterator(members.begin()),
                          std::make_move_iterator(members.end()));
    lock.unlock();
  }
  const bool is_callers = batch->stacked == nullptr && batch->members[0].job.get() == caller;
  Start(batch, /*may_plan=*/caller != nullptr, is_callers ? own : nullptr);
}

// A lone request is padded only if requests of its family come in several sizes.
Batcher::BatchPtr Batcher::Form(const QueuePtr& queue, std::vector<Member>& members) {
  const Company& company = queue->company;
  const KnownFormula& known = *members[0].known;
  auto batch = std::make_shared<Batch>();
  batch->queue = queue;
  size_t count = members.size();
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
      stackers_.Prepare(std::move(entry), members[0].operands, {queue, &company})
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
  const std::vector<Member>& members = batch->members;
  if (std::ranges::all_of(members, &Job::can_be_cancelled, &Member::job)) {
    batch->stop = {};
    std::unique_lock lock = LockSoon(mutex_);
    batch->queue->stoppable.push_back(batch);
    lock.unlock();
    if (std::ranges::all_of(members, IsGone)) batch->stop.request_stop();
  }
  if (TrySending(batch, may_plan, own)) return;
  const absl::Status posted = planners_.Run(
      members[0].job->priority(), [this, batch] { TrySending(batch, /*may_plan=*/true, nullptr); });
  if (!posted.ok()) Await(batch, Failures(batch->members[0], posted));
}

bool Batcher::TrySending(const BatchPtr& batch, bool may_plan, const OwnGraph* own) {
  absl::StatusOr<Answers> answers =
      CatchExceptions([&]() -> absl::StatusOr<Answers> { return Send(*batch, may_plan, own); });
  if (answers.ok() && answers->empty()) return false;
  Await(batch, answers.ok() ? *std::move(answers) : Failures(batch->members[0], answers.status()));
  return true;
}

Answers Batcher::Send(Batch& batch, bool may_plan, const OwnGraph* own) const {
  const Company& company = batch.queue->company;
  const Member& first = batch.members[0];
  if (!batch.operands.has_value())
    batch.operands =
        batch.stacked != nullptr ? batch.stacked->stacker.Stack(batch.members) : first.operands;
  SubmitOptions options = company.options;
  options.stop = batch.stop.get_token();
  Submission submission = {options, company.account, Job::Purpose::kBatch};
  submission.served.reserve(batch.members.size());
  for (const Member& member : batch.members) submission.served.push_back(member.arrival);
  const FormulaRunner& runner =
      batch.stacked != nullptr ? batch.stacked->stacker.runner() : first.known->runner;
  return may_plan ? runner.Run(*submitter_, *batch.operands, company.residents, submission, own)
                  : runner.TryReplay(*submitter_, *batch.operands, company.residents, submission);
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
  Continue(batch.queue, std::move(lock), nullptr, nullptr);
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
    for (const Member& member : batch.members) PassOn(*member.job, i, result);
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
    ++failed.queue->turns;
    lock.unlock();
    Start(batch, /*may_plan=*/false, nullptr);
  };
  const auto all = absl::MakeConstSpan(failed.members);
  for (const auto half : {all.first(all.size() / 2), all.subspan(all.size() / 2)}) {
    std::vector<Member> members(half.begin(), half.end());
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
  std::vector<Member> gone;  // These two outlive the lock.
  std::vector<std::stop_source> unwanted;
  std::unique_lock lock(mutex_);
  const auto found = queues_.find(name);
  if (found == queues_.end()) return;
  Queue& queue = *found->second;
  if (2 * ++queue.withdrawn > queue.waiting.size()) {
    queue.withdrawn = 0;
    for (Member& member : std::exchange(queue.waiting, {}))
      IsGone(member) ? gone.push_back(std::move(member))
                     : queue.waiting.push_back(std::move(member));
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
  if (!queues_.empty()) {
    auto [promise, idle] = Promise<void>::Create();
    when_idle_.push_back(std::move(promise));
    lock.unlock();
    idle.Get(end - absl::Now()).IgnoreError();
    lock.lock();
  }
  is_stopped_ = true;
  std::vector<std::deque<Member>> left;
  left.reserve(queues_.size());
  for (const auto& [name, queue] : queues_) left.push_back(std::exchange(queue->waiting, {}));
  lock.unlock();
  for (const std::deque<Member>& members : left) {
    for (const Member& member : members) member.job->Fail(ShutDownError());
  }
  planners_.Stop();
}

}  // namespace weir
