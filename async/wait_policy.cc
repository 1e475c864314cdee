#include "async/wait_policy.h"

#include <utility>

namespace weir {
namespace {

thread_local WaitPolicy* current_policy = nullptr;

}  // namespace

WaitPolicy::WaitPolicy() : outer_(std::exchange(current_policy, this)) {}
WaitPolicy::~WaitPolicy() { current_policy = outer_; }
WaitPolicy* WaitPolicy::Current() { return current_policy; }

}  // namespace weir
