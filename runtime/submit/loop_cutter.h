// Cutting a loop's lineage, so that it does not grow with every turn.

#ifndef WEIR_RUNTIME_SUBMIT_LOOP_CUTTER_H_
#define WEIR_RUNTIME_SUBMIT_LOOP_CUTTER_H_

#include <memory>
#include <utility>

#include "async/disposal.h"
#include "planner/loops.h"
#include "runtime/submit/starter.h"

namespace weir {

// Thread-safe.
class LoopCutter {
 public:
  // `runtime` is as in an Asker.
  LoopCutter(const void* runtime, Starter& starter, std::shared_ptr<Account> own_account,
             std::shared_ptr<Disposal> disposal)
      : runtime_(runtime),
        starter_(starter),
        own_account_(std::move(own_account)),
        disposal_(std::move(disposal)) {}

  // Gives a loop's state stand-ins, if it is due for them.
  void Cut(const LoopWatch& loop, const SubmitOptions& options, std::shared_ptr<Account> account,
           Destination& destination);

 private:
  const void* const runtime_;
  Starter& starter_;
  const std::shared_ptr<Account> own_account_;
  const std::shared_ptr<Disposal> disposal_;
};

}  // namespace weir

#endif  // WEIR_RUNTIME_SUBMIT_LOOP_CUTTER_H_
