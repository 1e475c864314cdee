// What most tests include besides the headers of library.h.

#ifndef WEIR_TOOLS_PRECOMPILED_TESTS_H_
#define WEIR_TOOLS_PRECOMPILED_TESTS_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "absl/flags/flag.h"

#endif  // WEIR_TOOLS_PRECOMPILED_TESTS_H_
