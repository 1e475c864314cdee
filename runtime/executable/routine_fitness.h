// What a routine has to know of a planned step. Routine::Suits() is made of these.

#ifndef WEIR_RUNTIME_EXECUTABLE_ROUTINE_FITNESS_H_
#define WEIR_RUNTIME_EXECUTABLE_ROUTINE_FITNESS_H_

#include <cstddef>
#include <cstdint>

#include "planner/plan.h"

namespace weir {

// What a GPU moves in about the time that a launch takes.
inline constexpr double kMostRoutineEffort = 32 << 20;

bool IsTask(const PlanStep& step);

size_t StoredBytes(const Graph& graph, int vertex);

}  // namespace weir

#endif  // WEIR_RUNTIME_EXECUTABLE_ROUTINE_FITNESS_H_
