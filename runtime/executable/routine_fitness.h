// What a routine has to know of a planned step. Routine::Suits() is made of these.

#ifndef WEIR_RUNTIME_EXECUTABLE_ROUTINE_FITNESS_H_
#define WEIR_RUNTIME_EXECUTABLE_ROUTINE_FITNESS_H_

#include <cstddef>
#include <cstdint>

#include "planner/plan.h"

namespace weir {

// What a GPU moves in about the time that a launch takes.
inline constexpr double kMostRoutineEffort = 32 << 20;

enum class Launches : uint8_t {
  kPlain,       // All go through device/cuda/launching.h.
  kCapturable,  // Some are a library's or a user's.
  kUnfit,       // Solvers may wait for the device, and sparse sizes are known only there.
};

Launches LaunchesOf(const PlanStep& step);
bool IsTask(const PlanStep& step);
bool HasVerdict(const PlanStep& step);
size_t StoredBytes(const Graph& graph, int vertex);

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_ROUTINE_FITNESS_H_
