// All of Weir's core API.

#ifndef WEIR_WEIR_H_
#define WEIR_WEIR_H_

// IWYU pragma: begin_exports
#include "weir/cache.h"
#include "weir/cellwise.h"
#include "weir/compiled.h"
#include "weir/dlpack.h"
#include "weir/explain.h"
#include "weir/function.h"
#include "weir/future.h"
#include "weir/groups.h"
#include "weir/half.h"
#include "weir/host_matrix.h"
#include "weir/lease.h"
#include "weir/linalg.h"
#include "weir/matrix.h"
#include "weir/norms.h"
#include "weir/random.h"
#include "weir/reductions.h"
#include "weir/runtime.h"
#include "weir/scans.h"
#include "weir/sequences.h"
#include "weir/sorting.h"
#include "weir/sparse.h"
#include "weir/stats.h"
#include "weir/structure.h"
#include "weir/submit_options.h"
#include "weir/table.h"
#include "weir/task.h"
#include "weir/tenant.h"
#include "weir/user_ops.h"
#include "weir/version.h"
// IWYU pragma: end_exports

#endif  // WEIR_WEIR_H_
