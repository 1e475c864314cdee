#include "runtime/actor/device_actor.h"

#include <sys/prctl.h>

#include <algorithm>
#include <list>
#include <utility>

#include "async/wait_policy.h"
#include "base/fork.h"
#include "base/status.h"
#include "base/trace.h"
#include "kernels/dense/indexing.h"
#include "memory/residency.h"
#include "memory/tuning.h"
#include "runtime/tuning.h"

namespace weir {
namespace {

// Set on an actor's thread.
thread_local const Mailbox* own_mailbox = nullptr;
thread_local CacheKeeper* own_cache = nullptr;
thread_local Scheduler* own_scheduler = nullptr;

// The actor hears of its own releases at once, so that the next step can recycle the block.
void ReportUnclaimed(Mailbox& actor, std::shared_ptr<Value> value) {
  if (own_mailbox == &actor) return own_cache->NoteUnclaimed(std::move(value));
  if (WasInherited(Unforkable::kRuntime)) return;
  actor.Post([value = std::move(value)]() mutable { own_cache->NoteUnclaimed(std::move(value)); });
}

}  // namespace

absl::Status ShutDownError() { return absl::CancelledError("the runtime was shut down"); }

absl::Status CheckNotInherited() {
  if (!WasInherited(Unforkable::kRuntime)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "this process was forked while a runtime existed, and has none of its threads; fork first");
}

// Each member uses those above it.
struct DeviceActor::State {
  Timelines timelines;
  Tracer tracer;
  Meter meter{tracer};
  std::unique_ptr<BlockPool> pool;
  std::unique_ptr<Transfers> transfers;
  std::unique_ptr<Tiers> tiers;
  std::unique_ptr<RowSwapper> swapper;
  std::unique_ptr<Residency> residency;
  std::unique_ptr<CacheKeeper> cache;
  std::unique_ptr<Runners> runners;
  std::unique_ptr<Scheduler> scheduler;
  std::list<std::pair<absl::AnyInvocable<ActionResult(Tiers&, BlockPool&)>, Promise<void>>> actions;
  bool is_stopping = false;
  Clock::time_point next_tidy = Clock::now() + kTidyInterval;
};

DeviceActor::DeviceActor(std::unique_ptr<Device> device, Options options)
    : options_(std::move(options)),
      mailbox_(std::make_shared<Mailbox>()),
      device_(std::move(device)),
      must_poll_(!device_->NotifyOnProgress([mailbox = mailbox_] { mailbox->Post([] {}); })),
      store_(std::make_shared<ValueStore>([mailbox = mailbox_](std::shared_ptr<Value> value) {
        ReportUnclaimed(*mailbox, std::move(value));
      })),
      gate_(*mailbox_),
      state_(std::make_unique<State>()) {}

absl::StatusOr<std::unique_ptr<DeviceActor>> DeviceActor::Create(std::unique_ptr<Device> device,
                                                                 const Options& options) {
  std::unique_ptr<DeviceActor> actor(new DeviceActor(std::move(device), options));
  WEIR_RETURN_IF_ERROR(actor->Open());
  actor->thread_ = std::thread(&DeviceActor::Run, actor.get());
  return actor;
}

absl::Status DeviceActor::Open() {
  State& state = *state_;
  const size_t budget = options_.budget;
  state.timelines.OnLoss([this](const absl::Status& cause) {
    const std::scoped_lock lock(reports_mutex_);
    health_ = cause;
    is_lost_ = true;
  });
  WEIR_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, device_->CreateStream({.name = "memory"}));
  state.pool = std::make_unique<BlockPool>(std::move(stream), state.timelines, budget);
  const size_t chunk_bytes = StagingChunkBytes(budget);
  WEIR_ASSIGN_OR_RETURN(
      state.transfers,
      Transfers::Create(*device_, *mailbox_, options_.host_budget, options_.disk, chunk_bytes));
  WEIR_ASSIGN_OR_RETURN(SmallUploads small_uploads,
                        SmallUploads::Create(*device_, state.timelines, SmallCopyBytes(budget)));
  state.tiers = std::make_unique<Tiers>(
      state.timelines, *state.pool, *state.transfers, std::move(small_uploads), state.tracer,
      MemoryLimits{
          .host_bytes = options_.host_budget,
          .disk_bytes = options_.disk.budget,
          .cached_bytes = options_.cache_budget,
          .host_cached_bytes = MostCachedOnHost(options_.host_budget, options_.cache_budget),
          .cached_values = kMostCachedValues,
          .policy = options_.eviction});
  state.swapper = std::make_unique<RowSwapper>(*device_, state.timelines, SwapRows);
  state.residency = std::make_unique<Residency>(state.timelines, *state.pool, *state.tiers,
                                                *state.swapper, leased_bytes_);
  state.cache = std::make_unique<CacheKeeper>(
      CacheKeeper::Parts{state.timelines, *state.tiers, *store_, state.tracer, *options_.disposal},
      Appraiser(options_.cache_policy, options_.cache_budget, kMostCachedValues),
      CostModel(device_->rates()));
  WEIR_ASSIGN_OR_RETURN(ComputeStreams streams,
                        ComputeStreams::Create(*device_, state.timelines, options_.compute_streams,
                                               SmallCopyBytes(budget)));
  state.runners = std::make_unique<Runners>(*device_, *mailbox_, state.timelines, state.meter,
                                            gate_, std::move(streams), options_.may_capture);
  state.scheduler = std::make_unique<Scheduler>(
      ActorParts{*device_, *mailbox_, state.timelines, *state.transfers, *state.tiers,
                 *state.residency, *store_, *state.cache, state.meter, *options_.executor, budget},
      *state.runners, options_.memory_wait);
  lanes_ = &state.runners->lanes();
  return absl::OkStatus();
}

DeviceActor::~DeviceActor() { Stop(); }

void DeviceActor::BeginStop() {
  mailbox_->Post([this] {
    state_->is_stopping = true;
    state_->scheduler->Stop(ShutDownError());
  });
}

void DeviceActor::Stop() {
  std::call_once(stopped_, [this] {
    if (!thread_.joinable()) return;
    BeginStop();
    thread_.join();
  });
}

bool DeviceActor::TryHandingOver(Admission& admission) {
  if (admission.steps.size() != 1 || is_tracing_ || admission.job->caller_event()) return false;
  StepPtr& step = admission.steps[0];
  const RoutineStep* const routine = RoutineStep::From(*step);
  if (routine == nullptr || !routine->call().tasks.empty() || !lanes_->TryHandingOver(step))
    return false;
  admission.steps.clear();
  return true;
}

void DeviceActor::Admit(Admission admission) {
  if (TryHandingOver(admission) && admission.hits.empty() && !admission.job->deadline().has_value())
    return;
  mailbox_->Post([this, admission = std::move(admission)]() mutable {
    state_->scheduler->Admit(std::move(admission));
  });
}

void DeviceActor::AdmitReply(Admission admission) {
  const JobPtr job = admission.job;
  const bool is_posted = mailbox_->Post([this, admission = std::move(admission)]() mutable {
    if (state_->is_stopping) return admission.job->Fail(ShutDownError());
    state_->scheduler->Admit(std::move(admission));
  });
  if (!is_posted) job->Fail(ShutDownError());
}

Receiver DeviceActor::ReceiverFor(const std::shared_ptr<FetchStep>& fetch) const {
  const auto offer = [mailbox = mailbox_, weak = std::weak_ptr(fetch)](const View& cells) {
    auto [promise, copied] = Promise<void>::Create();
    mailbox->Post([weak, cells, promise = std::move(promise)]() mutable {
      const std::shared_ptr<FetchStep> step = weak.lock();
      if (step == nullptr || !step->TakeOffer(*own_scheduler, step, cells, promise))
        promise.Set(absl::UnavailableError("the offer was declined"));
    });
    return std::move(copied);
  };
  const auto deliver = [mailbox = mailbox_, weak = std::weak_ptr(fetch)](Result<HostMatrix> cells) {
    mailbox->Post([weak, cells = std::move(cells)] {
      if (const auto step = weak.lock()) step->Deliver(*own_scheduler, step, cells);
    });
  };
  return {offer, deliver};
}

Job::Withdraw DeviceActor::Withdrawer() const {
  return [mailbox = mailbox_](JobPtr job) {
    mailbox->Post([job = std::move(job)] { own_scheduler->Withdraw(*job); });
  };
}

absl::Status DeviceActor::health() const {
  const std::scoped_lock lock(reports_mutex_);
  return health_;
}

void DeviceActor::Ask(Promise<void> promise, absl::AnyInvocable<void(Promise<void>)> work) {
  if (absl::Status usable = CheckNotInherited(); !usable.ok())
    return promise.Set(std::move(usable));
  const auto shared = std::make_shared<Promise<void>>(std::move(promise));
  if (!mailbox_->Post([shared, work = std::move(work)]() mutable { work(std::move(*shared)); })) {
    shared->Set(ShutDownError());
  }
}

void DeviceActor::Extend(Claim before, Claim after, RowSet rows) {
  Ask({}, [before = std::move(before), after = std::move(after),
           rows = std::move(rows)](Promise<void>) mutable {
    History::Extend(*before.value(), *after.value(), std::move(rows));
  });
}

void DeviceActor::WhenSettled(const Claim& claim, Promise<void> promise) {
  Ask(std::move(promise), [value = claim.value()](Promise<void> settled) {
    Settler::WhenSettled(*value, [value, settled = std::move(settled)]() mutable {
      settled.Set(value->has_failed() ? value->failure() : value->CheckNotRevoked());
    });
  });
}

Future<void> DeviceActor::RunAction(absl::AnyInvocable<ActionResult(Tiers&, BlockPool&)> action) {
  auto [promise, future] = Promise<void>::Create(options_.executor);
  Ask(std::move(promise), [this, action = std::move(action)](Promise<void> done) mutable {
    if (state_->is_stopping) return done.Set(ShutDownError());
    state_->actions.emplace_back(std::move(action), std::move(done));
  });
  return std::move(future);
}

bool DeviceActor::RunActions() {
  lanes_->LetKeepLeases(state_->actions.empty());
  if (lanes_->keeps_any_lease() || state_->scheduler->is_admitting()) return false;
  return state_->actions.remove_if([this](auto& waiting) {
    state_->cache->ReleaseUnclaimed();
    const ActionResult result =
        state_->is_stopping ? ShutDownError() : waiting.first(*state_->tiers, *state_->pool);
    if (result.has_value()) waiting.second.Set(*result);
    return result.has_value();
  }) > 0;
}

bool DeviceActor::is_freeing() const {
  return state_->tiers->is_copying() || state_->residency->has_ending_leases();
}

Future<void> DeviceActor::WhenIdle() {
  return RunAction([this](Tiers&, BlockPool&) {
    return state_->scheduler->idle() ? ActionResult(absl::OkStatus()) : std::nullopt;
  });
}

Future<void> DeviceActor::Purge(std::shared_ptr<Share> share, absl::Status reason) {
  return RunAction([this, share = std::move(share), reason = std::move(reason), is_purged = false](
                       Tiers& tiers, BlockPool&) mutable -> ActionResult {
    is_purged = is_purged || state_->cache->Purge(*share, reason);
    return is_purged && !tiers.is_releasing() ? ActionResult(absl::OkStatus()) : std::nullopt;
  });
}

Future<void> DeviceActor::OpenLanes() {
  return Query([this] { return lanes_->OpenAll(); }).Then([](std::vector<Future<void>> opened) {
    return WhenAll(std::move(opened));
  });
}

// Not an action, so that it comes before whatever is admitted next.
void DeviceActor::StartTrace(size_t most_events) {
  is_tracing_ = true;
  Ask({}, [this, most_events](Promise<void>) {
    state_->meter.StartTrace(most_events, state_->pool->stream().RecordTimed().value_or(nullptr));
  });
}

Future<Trace> DeviceActor::StopTrace() {
  is_tracing_ = false;
  return Query([this] { return state_->tracer.Stop(); });
}

Future<void> DeviceActor::TrimCache(double fraction) {
  return RunAction([this, fraction](Tiers&, BlockPool&) {
    state_->cache->Trim(fraction);
    return absl::OkStatus();
  });
}

Future<std::vector<CacheEntry>> DeviceActor::ListCache() {
  return Query([this] { return state_->cache->Entries(options_.index); });
}

Future<void> DeviceActor::TrimPool() {
  return RunAction(
      [this, frees = std::optional<Ticket>()](Tiers&, BlockPool& pool) mutable -> ActionResult {
        if (!pool.HaveFreesEnded(frees)) return std::nullopt;
        device_->Trim();
        return absl::OkStatus();
      });
}

RuntimeStats DeviceActor::Stats() {
  auto [promise, future] = Promise<void>::Create();
  Ask(std::move(promise), [this](Promise<void> published) {
    state_->cache->ReleaseUnclaimed();
    PublishStats();
    published.Set(absl::OkStatus());
  });
  std::move(future).Get().IgnoreError();
  const std::scoped_lock lock(reports_mutex_);
  return stats_;
}

void DeviceActor::PublishStats() {
  const BlockPool& pool = *state_->pool;
  const MemoryCounts& counts = state_->tiers->counts();
  RuntimeStats stats = {.evictions = counts.evictions,
                        .allocations = pool.allocations(),
                        .uploaded_bytes = counts.uploaded_bytes,
                        .spilled_bytes = counts.spilled_bytes,
                        .device_bytes = pool.used_bytes(),
                        .cached_bytes = state_->tiers->cached_bytes(),
                        .spare_bytes = pool.spare_bytes(),
                        .peak_device_bytes = pool.peak_bytes(),
                        .slack_bytes = device_->SlackBytes(),
                        .host_bytes = counts.host_bytes,
                        .host_cached_bytes = state_->tiers->host_cached_bytes(),
                        .disk_bytes = counts.disk_bytes};
  state_->cache->AddTo(stats);
  lanes_->Report();
  state_->meter.AddTo(stats);
  const std::scoped_lock lock(reports_mutex_);
  stats_ = std::move(stats);
}

void DeviceActor::Run() {
  NameThread(absl::StrCat("weir-actor", options_.index));
  MarkRuntimeThread();
  device_->AdoptThread();
  prctl(PR_SET_TIMERSLACK, 1000);  // Nanoseconds. By default a nap may run 50 us over.
  RefuseWaits policy;
  State& state = *state_;
  own_mailbox = mailbox_.get();
  own_cache = state.cache.get();
  own_scheduler = state.scheduler.get();
  for (Clock::time_point last_progress = Clock::now();;) {
    bool progressed = mailbox_->RunPending();
    progressed |= state.timelines.Poll();
    if (!state.timelines.health().ok()) state.scheduler->Abort(state.timelines.health());
    progressed |= RunActions();
    progressed |= state.scheduler->Work();

    const Clock::time_point now = Clock::now();
    if (now >= state.next_tidy) Tidy();
    if (progressed) {
      last_progress = now;
    } else if (state.is_stopping && state.scheduler->idle() && state.residency->idle() &&
               state.timelines.idle()) {
      break;
    } else {
      Rest(last_progress);
    }
  }
  mailbox_->Close();
  mailbox_->RunPending();
  state.scheduler->leases().Surrender();
  PublishStats();
  own_mailbox = nullptr;
  store_->Close();
  state_.reset();
}

void DeviceActor::Rest(Clock::time_point last_progress) {
  const Clock::time_point now = Clock::now();
  std::optional<Clock::time_point> wake = state_->scheduler->deadline();
  const auto wake_by = [&](Clock::time_point time) { wake = std::min(wake.value_or(time), time); };
  if (must_poll_ && !state_->timelines.idle()) {
    if (now - last_progress < kSpinTime) return std::this_thread::yield();
    wake_by(now + NapAfter(now - last_progress));
  } else {
    // A caller that has just been answered often asks again at once.
    const Clock::time_point end =
        std::min(last_progress + kSpinTime, wake.value_or(Clock::time_point::max()));
    if (SpinAheadOfCallers([this] { return mailbox_->HasMail(); }, end - now)) return;
  }
  if (state_->pool->spare_bytes() + state_->tiers->cached_bytes() > 0) {
    wake_by(state_->next_tidy);
  }
  mailbox_->Wait(wake);
}

// The host program needs the card too.
void DeviceActor::Tidy() {
  state_->next_tidy = Clock::now() + kTidyInterval;
  BlockPool& pool = *state_->pool;
  const size_t idle_bytes =
      pool.spare_bytes() + state_->tiers->cached_bytes() + device_->SlackBytes();
  bool is_short = false;
  if (!lanes_->keeps_any_lease() || idle_bytes >= LeastBytesToGiveBack(pool.budget())) {
    const DeviceInfo info = device_->Describe();
    is_short = IsCardShort(info.free_bytes, info.total_bytes);
  }
  if (is_short) {
    state_->tiers->TrimCachedOnDevice(kTrimmedWhenCardIsShort);
    pool.FreeSpares(0);
  }
  if (is_short || pool.used_bytes() + pool.spare_bytes() + device_->SlackBytes() > pool.budget()) {
    TrimPool().OnReady(nullptr, [](const absl::Status&) {});
  }
}

}  // namespace weir
