// What profilers and debuggers see: thread names and NVTX ranges.

#ifndef WEIR_BASE_TRACE_H_
#define WEIR_BASE_TRACE_H_

#include <string>

namespace weir {

// Names the calling thread. Linux keeps 15 characters; NVTX keeps all.
void NameThread(const std::string& name);

// An NVTX range in the domain "weir", on the calling thread, while this lives.
class TraceRange {
 public:
  explicit TraceRange(const char* name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace weir

#endif  // WEIR_BASE_TRACE_H_
