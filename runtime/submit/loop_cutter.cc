#include "runtime/submit/loop_cutter.h"

#include <optional>
#include <vector>

#include "lineage/stand_in.h"
#include "runtime/submit/results.h"

namespace weir {

// Two requests of the runtime's own, which pass no throttle: one holds the state, for the next
// turns to start from at once, and one brings it to the host.
void LoopCutter::Cut(const LoopWatch& loop, const SubmitOptions& options,
                     std::shared_ptr<Account> account, Destination& destination) {
  const std::vector<Matrix> states = loop.DueForCut();
  if (states.empty()) return;

  SubmitOptions own = options;
  own.device = destination.index;
  own.priority = options.priority.value_or(account->options().priority);
  // A tenant's values go when it closes, which may be why the loop starts over.
  if (loop.keeps_starting_over()) account = own_account_;
  const auto open = [&](size_t results) {
    JobPtr helper = std::make_shared<Job>(account, own, results);
    helper->OpenForRuntime(own, destination.index, destination.actor->Withdrawer());
    return helper;
  };
  Placement there = {&destination};
  const Results parts(states, starter_.PlanOptionsFor(destination, *account), /*are_held=*/true);
  const JobPtr holding = open(1);
  std::vector<Matrix> held = starter_.StartHeld(parts.roots(), own, holding, there);
  starter_.AnswerWhenReady(held, holding);
  held = parts.Join(std::move(held));

  // Other requests must not come to depend on what this call's cancellation, or its tenant's end,
  // fails.
  const bool may_stop = options.stop.stop_possible() || options.deadline != absl::InfiniteFuture();
  const Asker owner = {runtime_, account->is_tenant() ? account.get() : nullptr};
  for (size_t i = 0; i < states.size(); ++i) {
    const NodePtr& state = NodeOf(states[i]);
    auto finish = [stand_in =
                       StandIn::For(state, may_stop ? std::nullopt : std::optional(held[i]), owner),
                   disposal = disposal_](std::optional<Matrix> lasting) mutable {
      Matrix original = stand_in->Finish(std::move(lasting));
      disposal->Execute([original = std::move(original), spent = std::move(stand_in)] {});
    };
    // What a task that runs once has made is held in any case.
    if (KeeperOf(*state).first != state.get()) {
      starter_.Ready(held[i]).OnReady(nullptr, [finish = std::move(finish), copy = held[i]](
                                                   const absl::Status& status) mutable {
        finish(status.ok() ? std::optional(std::move(copy)) : std::nullopt);
      });
      continue;
    }
    const Results pieces(absl::MakeConstSpan(&held[i], 1),
                         starter_.PlanOptionsFor(destination, *account),
                         /*are_held=*/false);
    const JobPtr sending = open(pieces.roots().size());
    Answers replies = starter_.Expect(*sending, pieces.roots().size());
    starter_.StartSent(pieces.roots(), own, sending, there);
    std::move(pieces.Join(std::move(replies))[0])
        .OnReady(nullptr, [finish = std::move(finish)](const Result<HostMatrix>& cells) mutable {
          finish(cells.ok() ? std::optional(FromHost(*cells)) : std::nullopt);
        });
  }
}

}  // namespace weir
