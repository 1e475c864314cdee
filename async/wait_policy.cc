#include "async/wait_policy.h"

#include <utility>

namespace weir {
namespace {

thread_local WaitPolicy* current_policy = nullptr;
thread_local bool inside_task = false;
thread_local bool runtime_thread = false;

}  // namespace

WaitPolicy::WaitPolicy() : outer_(std::exchange(current_policy, this)) {}
WaitPolicy::~WaitPolicy() { current_policy = outer_; }
WaitPolicy* WaitPolicy::Current() { return current_policy; }

InsideTask::InsideTask() { inside_task = true; }
InsideTask::~InsideTask() { inside_task = false; }
bool IsInsideTask() { return inside_task; }

bool IsRuntimeThread() { return runtime_thread; }
void MarkRuntimeThread() { runtime_thread = true; }

}  // namespace weir
