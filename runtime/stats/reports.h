// Statistics and traces as text. Names and labels are users' text, and are escaped for each format.

#ifndef WEIR_RUNTIME_STATS_REPORTS_H_
#define WEIR_RUNTIME_STATS_REPORTS_H_

#include <string>
#include <vector>

#include "memory/tracer.h"
#include "weir/device_info.h"

namespace weir {

// One trace for each device.
std::string ChromeTrace(std::vector<Trace> traces, const std::vector<DeviceInfo>& devices);

}  // namespace weir

#endif  // WEIR_RUNTIME_STATS_REPORTS_H_
