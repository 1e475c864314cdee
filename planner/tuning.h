// The planner's constants. Those that bear on bits say so.

#ifndef WEIR_PLANNER_TUNING_H_
#define WEIR_PLANNER_TUNING_H_

#include <cstddef>
#include <cstdint>

namespace weir {

// ---- Methods. All of these bear on bits, through keys.

// A slab is this share of the runtime's smallest budget.
inline constexpr size_t kSlabsInBudget = 64;
// Fewer narrow products can share one pass in a fused kernel.
inline constexpr size_t kLeastStacked = 4;
// Fewer small products are better fused with their neighbours than batched.
inline constexpr size_t kLeastApart = 8;
// Denser than this, a whole product on cuBLAS beats a dot product for each entry.
inline constexpr int64_t kLeastCellsPerEntry = 16;
// How far X'X of a bind is built up part by part, before it starts again from a whole product.
inline constexpr int64_t kMostPeeled = 64;
// With this many rows or columns to a part, a product is bound by arithmetic and not by reading.
inline constexpr int64_t kThickPart = 128;

// ---- Algebra. These bear on bits too, through forms. Costs are in bytes moved.

// What any step costs besides its work, and so the least saving that is worth a rewrite.
inline constexpr double kStepBytes = 1 << 14;
// A form must cost under this share of what was written, since the costs are rough.
inline constexpr double kRewrittenShare = 0.85;
// Substitution runs this far below the peak of products.
inline constexpr double kSubstitutionPenalty = 3;
// Each term of sparse x sparse is met twice, at a scattered place.
inline constexpr double kBytesPerSparseTerm = 64;
// The operators that one formula is read through, and the sums that its search multiplies out or
// takes a factor from. Ordering a chain is cubic in its length, so these keep a search to about a
// millisecond.
inline constexpr size_t kMostOpened = 48;
inline constexpr int kMostDistributions = 256;

// ---- Panels.

// A panel takes at most this share of the budget, so that several inputs', their results and the
// next ones' uploads fit together.
inline constexpr size_t kPanelsInBudget = 16;
// A value over this share of the budget is recomputed by rows, and not kept whole for them.
inline constexpr size_t kLargeInBudget = 8;
// Under this share of the budget, a step fits whatever its workspace and its views.
inline constexpr size_t kLittleInBudget = 32;
// The rows that one step takes from a table that does not fit have at most this share of the
// budget. It is more than a panel's, since each such step may read all of the table.
inline constexpr size_t kGatheredInBudget = 4;
// If they are picked out on the host, up to an eighth more are uploaded, so that shapes recur. One
// request picks out no more than this share of the host's memory.
inline constexpr size_t kHeightsPerDoubling = 8;
inline constexpr size_t kPickedInHostMemory = 4;
// A bag's id and its weight, at most.
inline constexpr size_t kBytesPerId = 16;
// Bounds the graph that one node can become.
inline constexpr int64_t kMostPanels = 1 << 16;
// Through how many small values a request for rows is passed down, so that a panel of X serves both
// products of X'f(Xv).
inline constexpr int kReach = 8;

// ---- Limits.

// About a millisecond of planning, beside which reading a clock costs nothing.
inline constexpr size_t kNodesPerPoll = 1024;
// The nodes of a cut are forecast from a few panels, where those are a small part of the work.
inline constexpr size_t kSampledPanels = 9;
inline constexpr size_t kLeastForecastPanels = 128;
// A call may walk this many times its limit for results that fail. After that each result may have
// only an equal share of the limit, or these few nodes.
inline constexpr size_t kMostWastedWalks = 8;
inline constexpr size_t kLeastNodesOfResult = 4096;

// ---- Long steps. Times are estimates, from a device's typical rates.

// A longer step is cut into panels of up to half of this. A GPU's product of 8,192 cubed takes
// less, and so does its pass over anything in its memory.
inline constexpr double kLongStepSeconds = 0.1;
// Joining the panels copies the result, which must add no more than a quarter to the effort.
inline constexpr double kLeastEffortPerJoined = 8;
// Past this, the panels get longer and not more, so that planning them stays brief.
inline constexpr size_t kMostPanelsForTime = 1024;
// Under a low limit on nodes they are fewer still, since the step could run whole.
inline constexpr size_t kLeastNodesPerPanel = 256;
// For a reduction of cells that are never stored. On a GPU this is 1.2e15 bytes of them, which is
// half of the largest matrix of doubles, and a panel then takes about a second.
inline constexpr double kMostUnstoredSeconds = 600;
// On a GPU a tile of a wide row has 512 cells or more, and leaves a state of about 8 bytes.
inline constexpr double kCellsPerStateByte = 64;
// A step has a kernel for each slab. With more, one that cannot fit is refused before they are
// made.
inline constexpr int64_t kMostSlabs = 1 << 16;

// ---- Loops.

// A checkpoint is due after six steps, or four times as many operators of the kind that fuse.
inline constexpr int kCheckpointDistance = 24;
inline constexpr int kStepDistance = 4;
// Of the nodes that only other nodes need, a request keeps its last few.
inline constexpr int kMostWithoutHandles = 16;
// A shorter chain of requests is not taken for a loop.
inline constexpr int64_t kLeastTurns = 4;
// What a node keeps alive, and the least of that which is worth cutting off.
inline constexpr size_t kNodeBytes = 512;
inline constexpr size_t kLeastBurden = size_t{1} << 20;
// A cut copies the state to the host, and must free this many times as much.
inline constexpr size_t kFreedPerCopied = 8;
// More turns than lie between two checkpoints. A turn in panels costs far more to plan.
inline constexpr size_t kMostReplayed = 32;
inline constexpr size_t kMostReplayedInPanels = 4;

// ---- Fusion. Beyond these, a kernel compiles slowly or runs out of registers.

inline constexpr int64_t kWidestNarrow = 16;
inline constexpr size_t kMostFusedMembers = 64;
inline constexpr size_t kMostFusedInputs = 32;
inline constexpr size_t kMostFusedOutputs = 16;
inline constexpr int kMostSparseOperators = 32;
// Above this height, a node that a loop could start from must be computed, to be its checkpoint.
inline constexpr int kShallow = 32;
// A result this much narrower than its input costs little to store as well.
inline constexpr int64_t kCachedNarrowing = 32;

// The operators between a product and its TopK that the rewrites of a search look through. They
// recurse, so this bounds their stack.
inline constexpr int kMostScoringOperators = 256;

// ---- Slices of columns, and transposes.

// Memory comes in pieces of this size. A narrower slice of a large matrix is copied, so that it is
// picked out only once and can be cached.
inline constexpr size_t kLeastStridedRowBytes = 64;
// Down more stored rows than these, a warp's loads of a transpose no longer share pieces.
inline constexpr int64_t kWidestStridedTranspose = 8;
// A GPU reads this much, in any order, in about the time that a launch takes.
inline constexpr size_t kMostScatteredBytes = size_t{1} << 20;

// ---- Steps.

// Fewer dots do not fill a GPU.
inline constexpr int64_t kLeastDots = 8;
// A shorter plan keeps few values alive in any order.
inline constexpr size_t kLeastHoistedSteps = 32;
// A value is worth caching if it took this many times its own size to make.
inline constexpr double kExpensiveEffort = 8;

}  // namespace weir

#endif  // WEIR_PLANNER_TUNING_H_
